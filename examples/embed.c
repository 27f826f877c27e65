/* Embeds the lines of standard input with libsluice, one request each. The engine batches them.
 *
 *   cc embed.c -o embed $(pkg-config --cflags --libs sluice)
 *   echo "Where is my card?" | GOMP_SPINCOUNT=5000 ./embed hf:Xenova/all-MiniLM-L6-v2
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sluice.h>

/* Prints and frees it. Returns 1 for a failure. */
static int print_result(sluice_result *result, long line_number) {
    int failed = result->code != SLUICE_OK || result->outputs[0].dtype != SLUICE_FLOAT32;
    if (failed) {
        fprintf(stderr, "line %ld: %s\n", line_number,
                result->code == SLUICE_OK ? "the embedding is not float32" : result->message);
    } else {
        const float *numbers = result->outputs[0].data;
        for (size_t i = 0; i < result->outputs[0].bytes / sizeof(float); i++)
            printf(i ? " %g" : "%g", numbers[i]);
        printf("\n");
    }
    sluice_result_free(result);
    return failed;
}

static int embed_lines(sluice_engine *engine) {
    sluice_string text;
    const sluice_tensor input = {"text", SLUICE_STRING, 1, (int64_t[]){1}, &text, sizeof text};
    const sluice_request request = {
        .size = sizeof request,
        .inputs = &input,
        .input_count = 1,
        .outputs = (const char *[]){"embedding"},
        .output_count = 1,
        .stream = "lines", /* so that the results come in order */
    };
    sluice_result *result;
    sluice_code code = SLUICE_OK;
    long printed = 0;
    int failed = 0;
    char *line = NULL;
    for (size_t room = 0; code == SLUICE_OK && getline(&line, &room, stdin) >= 0;) {
        text = (sluice_string){line, strcspn(line, "\r\n")};
        /* When the engine is full, taking a result makes room. */
        while ((code = sluice_submit(engine, &request, 0)) == SLUICE_AGAIN &&
               sluice_receive(engine, SLUICE_FOREVER, &result) == SLUICE_OK)
            failed |= print_result(result, ++printed);
    }
    free(line);
    if (code != SLUICE_OK) fprintf(stderr, "cannot submit: %s\n", sluice_code_name(code));

    sluice_drain(engine, SLUICE_FOREVER);
    while (sluice_receive(engine, 0, &result) == SLUICE_OK)
        failed |= print_result(result, ++printed);
    return failed || code != SLUICE_OK;
}

int main(int argc, char *argv[]) {
    if (argc != 2) {
        fprintf(stderr, "usage: embed MODEL < LINES\n");
        return 2;
    }
    const char *target = argv[1];
    const sluice_settings settings = {.size = sizeof settings, .max_open_requests = 256};
    sluice_engine *engine;
    char *problems;
    sluice_code code = sluice_open(&target, 1, &settings, &engine, &problems);
    if (code != SLUICE_OK) {
        fputs(problems ? problems : "out of memory\n", stderr);
        sluice_free(problems);
        return 2;
    }
    int status = embed_lines(engine);
    sluice_close(engine);
    return status;
}
