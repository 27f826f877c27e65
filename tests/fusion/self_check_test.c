#include <stdio.h>
#include <unistd.h>

#include "devices/devices.h"
#include "fusion/match.h"
#include "fusion/planner.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

static bool always(sl_match *m) { return m != NULL; }
static sl_code drop(sl_match *m) { return sl_match_bypass(m, m->first); }

static const sl_rule sound = {"sound", {&sl_op_identity}, .pattern = always, .rewrite = drop};
static const sl_rule drops_neg = {"drops_neg", {&sl_op_neg}, .pattern = always, .rewrite = drop};
static const sl_rule drops_exp = {"drops_exp", {&sl_op_exp}, .pattern = always, .rewrite = drop};

static sl_code cpu(void *instead, const sl_group *group, const sl_device **out_device,
                   sl_status *st) {
    (void)group;
    *out_device = instead;
    return instead ? SL_OK : sl_device_find("cpu", out_device, st);
}

static void submit_coarsely(void *replica, sl_batch *batch) {
    batch->status.code = sl_frame_run(replica, batch->in, batch->out, 1, NULL, &batch->status);
    if (batch->status.code == SL_OK) ((float *)batch->out[0].data)[0] += 0.1f;
    batch->complete(batch);
}

static sl_device accelerator(void (*submit)(void *replica, sl_batch *batch)) {
    static const sl_bridge table[] = {
        {&sl_op_identity, SL_FLOATS}, {&sl_op_neg, SL_FLOATS}, {&sl_op_exp, SL_FLOATS}, {0}};
    static const sl_bridge *const tables[] = {table, NULL};
    sl_device device = sl_device_cpu;
    device.name = "card";
    device.bridges = tables;
    device.types = SL_FLOATS;
    device.host = &sl_device_cpu;
    device.submit = submit;
    return device;
}

/* Plans exp(-identity(x)) and gives the operators that are left, what is left out, and the log. */
static sl_status plan_on(sl_device *device, const sl_rule *const rules[]) {
    sl_status st;
    sl_graph *g = sl_graph_create("g");
    sl_value *x =
        SL_NODE(g, &sl_op_identity, NULL, sl_test_input(g, "x", SL_F32, SL_DIMS(g->rows, 3)));
    assert_true(
        sl_graph_output(g, "y", SL_NODE(g, &sl_op_exp, NULL, SL_NODE(g, &sl_op_neg, NULL, x))));

    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    assert_true(log && saved >= 0 && dup2(fileno(log), STDERR_FILENO) >= 0);
    sl_plan *plan;
    sl_code code = sl_plan_create_checked(
        g, &(sl_planner_settings){.rules = rules, .find_device = cpu, .context = device}, &plan,
        &st);
    dup2(saved, STDERR_FILENO);
    close(saved);
    assert_ok(code);

    char logged[200] = "";
    assert_true(pread(fileno(log), logged, sizeof logged - 1, 0) >= 0);
    fclose(log);
    sl_text left = {""};
    SL_EACH_NODE (node, plan->graph) sl_text_append(&left, "%s ", node->op->name);
    if (!plan->checked) sl_text_append(&left, "unchecked ");
    if (plan->left_out) sl_text_append(&left, "less %s ", plan->left_out);
    sl_plan_release(plan);
    sl_status_set(&st, SL_OK, "%s%s", left.text, logged);
    return st;
}

static sl_status plan_with(const sl_rule *const rules[]) { return plan_on(NULL, rules); }

static void sound_rules_pass_in_silence(void **state) {
    (void)state;
    assert_string_equal(plan_with((const sl_rule *[]){&sound, NULL}).text, "neg exp ");
}

static void a_faulty_rule_is_named_and_left_out(void **state) {
    (void)state;
    assert_string_equal(plan_with((const sl_rule *[]){&drops_neg, &sound, NULL}).text,
                        "neg exp less drops_neg sluice: warning: self-check of 'g': with fusion, "
                        "output 'y' differs; running without the rule drops_neg\n");
}

static void two_faulty_rules_end_fusion(void **state) {
    (void)state;
    sl_status said = plan_with((const sl_rule *[]){&sound, &drops_neg, &drops_exp, NULL});
    assert_contains(said.text, "identity neg exp less fusion sluice: warning");
    assert_contains(said.text, "running without fusion");
}

static void a_rule_and_an_accelerator_are_told_apart(void **state) {
    (void)state;
    sl_device exact = accelerator(sl_device_cpu.submit), coarse = accelerator(submit_coarsely);
    assert_contains(plan_on(&exact, (const sl_rule *[]){&drops_neg, &sound, NULL}).text,
                    "neg exp less drops_neg ");
    assert_string_equal(plan_on(&coarse, (const sl_rule *[]){&sound, NULL}).text,
                        "neg exp unchecked sluice: warning: self-check of 'g': with or without "
                        "fusion, output 'y' differs on card and on the CPU\n");
}

/* Ranks `numbers` plus a nudge along axis 1, of which a rule loses the nudge. */
static bool notices(const float numbers[8], const float nudge[8], const char *attributes) {
    static const sl_rule drops_sub = {"drops", {&sl_op_sub}, .pattern = always, .rewrite = drop};
    sl_status st;
    sl_graph *g = sl_graph_create("g");
    sl_value *zeros =
        SL_NODE(g, &sl_op_scale, "factor=0", sl_test_input(g, "x", SL_F32, SL_DIMS(g->rows, 4, 2)));
    sl_value *x =
        SL_NODE(g, &sl_op_add, NULL, zeros, sl_test_constant(g, SL_F32, numbers, SL_DIMS(4, 2)));
    x = SL_NODE(g, &sl_op_sub, NULL, x, sl_test_constant(g, SL_F32, nudge, SL_DIMS(4, 2)));
    sl_value *k = sl_graph_integers(g, "k", (int64_t[]){2}, -1);
    sl_value *indices = SL_NODE(g, &sl_op_top_k, attributes, x, k)->producer->out[1];
    assert_true(sl_graph_output(g, "y", SL_NODE(g, &sl_op_neg, NULL, indices)));
    sl_plan *plan;
    const sl_rule *const rules[] = {&drops_sub, NULL};
    assert_ok(sl_plan_create_checked(g, &(sl_planner_settings){.rules = rules, .find_device = cpu},
                                     &plan, &st));
    assert_true(plan->checked);
    const bool noticed = plan->left_out != NULL;
    sl_plan_release(plan);
    return noticed;
}

static void only_a_near_tie_excuses_another_ranking(void **state) {
    (void)state;
    /* In the second column, second place is shared. */
    const float shared[] = {1, 9, 2, 5, 3, 5, 4, 0};
    assert_false(notices(shared, (float[8]){[3] = 2e-6f}, "axis=1"));
    assert_false(notices(shared, (float[8]){[5] = 2e-6f}, "axis=1 largest=0"));
    assert_true(notices(shared, (float[8]){[3] = 1}, "axis=1"));
    /* A tie among the losers excuses nothing. */
    assert_true(notices((float[]){1, 9, 1, 8, 3, 0, 4, 0}, (float[8]){[1] = 2}, "axis=1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_rules_pass_in_silence),
        cmocka_unit_test(a_faulty_rule_is_named_and_left_out),
        cmocka_unit_test(two_faulty_rules_end_fusion),
        cmocka_unit_test(a_rule_and_an_accelerator_are_told_apart),
        cmocka_unit_test(only_a_near_tie_excuses_another_ranking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
