"""Operators from plugins: loading, checking, serving and reloading. They are those of probes.c."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from harness import BINARY, ROOT, RpcError, Server, sluice
from installed import succeed
from models import tiny_bert
from plans import explain, ops

PROBES = BINARY.parent / "tests" / "nodes" / "plugin" / "libprobes.so"
SOURCE = Path(__file__).with_name("probes.c")
ROWS = {"dtype": "int64", "shape": ["rows"]}
TABLE = {"dtype": "int64", "shape": ["rows", "width"]}
TEXTS = {"dtype": "string", "shape": ["rows"]}
WEIGHTS = {"w": {"value": [1, 10, 100], "dtype": "int64"}}


def write(folder, name, node, x=ROWS, plugins=(PROBES,), outputs=None, **sections):
    """A pipeline of one node, `n`, which reads x unless it says otherwise."""
    config = {
        "plugins": list(map(str, plugins)),
        "inputs": {"x": x, **sections.pop("inputs", {})},
        "nodes": {"n": node if "inputs" in node else {"input": "x", **node}},
        "outputs": outputs or {"y": "n"},
        **sections,
    }
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(json.dumps(config, indent=1))
    return folder / f"{name}.yaml"


def build(library, source=SOURCE, *flags, compiler="cc"):
    succeed(compiler, "-shared", "-fPIC", f"-I{ROOT}/include", *flags, source, "-o", library)
    return library


def problems(*targets, env=None):
    done = sluice("check", *targets, env=env)
    assert done.returncode == 2, done.stderr
    return done.stderr.splitlines()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins")


@pytest.fixture(scope="module")
def client(folder):
    # A batch starts only when it has 4 rows.
    four = {"four": {"replicas": 1, "batch": {"max_rows": 4, "wait": "600s"}}}
    shift, both = {"op": "probe_shift", "group": "four"}, {"y": "n.y", "batch": "n.batch"}
    chosen = {"cut": 3, "weight": 2, "loud": False, "colour": "blue", "word": "w", "file": "f.txt"}
    dot = {"op": "probe_dot", "inputs": ["x", "w", "bias"]}
    four_rows = {"bias": {"value": [1, 2, 3, 4], "dtype": "int64"}, **WEIGHTS}
    targets = [
        write(folder, "shift", shift, outputs=both, groups=four),
        write(folder, "total", {"op": "probe_total"}),
        write(
            folder, "dot", dot, TABLE, constants=WEIGHTS, inputs={"bias": ROWS | {"optional": True}}
        ),
        write(folder, "dot4", dot, TABLE, constants=four_rows),
        write(folder, "twice", {"op": "probe_twice", "drop": 3}, TABLE),
        write(folder, "twice_texts", {"op": "probe_twice", "drop": 0}, TABLE | {"dtype": "string"}),
        write(folder, "presets", {"op": "probe_tell"}, TEXTS),
        write(folder, "chosen", {"op": "probe_tell", "list": [7, 9], **chosen}, TEXTS),
        write(folder, "fickle", {"op": "probe_wrong", "how": "fickle"}, TABLE),
        write(folder, "any_rank", {"op": "probe_shift"}, ROWS | {"shape": "any"}),
        write(folder, "folded", {"op": "probe_total", "inputs": ["w"]}, constants=WEIGHTS),
    ]
    model = tiny_bert(folder / "model")
    tell = {"op": "probe_tell", "input": "x"}
    around = {
        "told": tell,
        "model": {"op": "model", "path": "model", "input": "told"},
        "ids": {"op": "tokenize", "tokenizer": "model/tokenizer.json", "input": "x"},
        "twice": {"op": "probe_twice", "input": "ids", "drop": 0},
    }
    outputs = {"y": "model.embedding", "ids": "ids", "twice": "twice"}
    targets += [model, write(folder, "around", tell, TEXTS, nodes=around, outputs=outputs)]
    with Server(*targets) as server:
        yield server.connect()


def ask(client, pipeline, x, **more):
    return client.infer({"x": x, **more}, pipeline)["y"].tolist()


def together(client, pipeline, *requests):
    ids = [client.send_infer({"x": x}, pipeline) for x in requests]
    replies = {reply.id: reply for reply in (client.receive() for _ in ids)}
    return [replies[each] for each in ids]


def test_independent_rows_are_merged_and_cut(client):
    replies = [reply.arrays() for reply in together(client, "shift", [1], [2, 3], [4])]
    assert [got["y"].tolist() for got in replies] == [[1], [2, 3], [4]]
    assert [got["batch"].tolist() for got in replies] == [[4], [4, 4], [4]]
    got = client.infer({"x": np.arange(12)}, "shift")
    assert (got["y"].tolist(), set(got["batch"])) == (list(range(12)), {4})


def test_only_the_guilty_requests_of_a_batch_fail(client):
    replies = together(client, "shift", [1], [-2], [-(2**63)], [4])
    assert [reply.error for reply in replies[1:3]] == [
        {"code": "invalid_input", "message": "node 'n': -2 < 0"},
        {"code": "internal", "message": "node 'n': probe_shift failed without saying why"},
    ]
    assert [replies[i].arrays()["y"].tolist() for i in (0, 3)] == [[1], [4]]


def test_rows_are_tied_by_default(client, folder):
    large = np.ones(5000, np.int64)
    replies = together(client, "total", large, *[[1, 2]] * 20)
    assert replies[0].arrays()["y"].tolist() == list(range(1, 5001))
    assert all(reply.arrays()["y"].tolist() == [1, 3] for reply in replies[1:])
    assert "node 'n' ties its rows together" in sluice("explain", folder / "total.yaml").stdout


def test_state_scratch_and_optional_inputs(client):
    assert ask(client, "dot", [[1, 2, 3], [4, 5, 6]]) == [321, 654]
    assert ask(client, "dot", [[1, 2, 3], [4, 5, 6]], bias=[1000, 2000]) == [1321, 2654]
    assert ask(client, "dot", np.zeros((0, 3), np.int64)) == []
    with pytest.raises(RpcError, match="invalid_input: node 'n': 'x' must be as wide as 'w', 3"):
        ask(client, "dot", [[1, 2]])


def test_a_constant_with_rows_never_meets_a_batch_of_its_size(client):
    assert ask(client, "dot4", [[1, 0, 0]] * 4) == [2, 3, 4, 5]
    for reply in together(client, "dot4", *[[[1, 0, 0]] * 2] * 20):
        assert "'x' has shape [2, 3] and 'bias' has [4]" in reply.error["message"]


def test_shapes_hold_while_planning_and_running(client, folder):
    assert explain(folder / "twice.yaml")["outputs"][0]["shape"] == "[rows, width*2-3]"
    assert ask(client, "twice", [[1, 2, 3, 4]]) == [[1, 2, 3, 4, 1]]
    assert ask(client, "twice_texts", [["a", "é"], ["", "b"]]) == [["a", "é"] * 2, ["", "b"] * 2]
    with pytest.raises(RpcError, match="axis 1 of output 'y' would have a negative size"):
        ask(client, "twice", [[1]])
    assert ask(client, "any_rank", [[[5]]]) == [[[5]]]
    with pytest.raises(RpcError, match=r"'x' has shape \[\]; expected rows on axis 0"):
        ask(client, "any_rank", 5)
    with pytest.raises(RpcError, match=r"internal: .* 'y' another shape than was planned"):
        ask(client, "fickle", [[0] * 7])


def test_attributes_and_string_outputs(client, folder):
    assert ask(client, "presets", ["a", "bé"]) == [f"{t} 0.5 1 1 plain - 3:5" for t in ("a", "bé")]
    assert ask(client, "chosen", ["abcdef"]) == [f"abc 2 0 2 w {folder}/f.txt 2:9"]
    with pytest.raises(RpcError, match=r"internal: .* a string that is not UTF-8"):
        ask(client, "chosen", ["abé"])


def test_operators_feed_a_model_and_read_padded_tokens(client):
    texts = ["a", "the cat sat on the mat"]
    got = client.infer({"x": texts}, "around")
    want = client.infer({"text": ask(client, "presets", texts)}, "model")["embedding"]
    np.testing.assert_allclose(got["y"], want, atol=1e-5)
    np.testing.assert_array_equal(got["twice"], np.tile(got["ids"], 2))
    # A short text's padding must not depend on who shares its batch.
    for reply in together(client, "around", *[[text] for text in texts * 10])[::2]:
        assert reply.arrays()["twice"].shape == (1, 6)


def test_a_node_on_constants_is_computed_while_loading(client, folder):
    assert ask(client, "folded", [0]) == [1, 11, 111]
    assert "probe_total" not in ops(explain(folder / "folded.yaml"))


def test_check_knows_the_operators_tables(tmp_path):
    dot = {"op": "probe_dot", "inputs": ["x", "w"]}
    cases = [
        (
            {"op": "probe_shfit"},
            ROWS,
            "unknown operator 'probe_shfit'; did you mean 'probe_shift'?",
        ),
        ({"op": "probe_tell", "wieght": 1}, TEXTS, "unknown key 'wieght'; did you mean 'weight'?"),
        ({"op": "probe_tell", "colour": "bleu"}, TEXTS, "'bleu'; did you mean 'blue'?"),
        ({"op": "probe_tell", "cut": "x"}, TEXTS, "'cut': expected an integer, found 'x'"),
        ({"op": "probe_twice"}, TABLE, "'drop' is missing"),
        ({"op": "probe_shift"}, TEXTS, "'x' is string, but probe_shift takes int64"),
        (dot, ROWS | {"shape": ["rows", 2]}, "'x' must be as wide as 'w', 3"),
        (dot | {"inputs": ["x", "v"]}, TABLE, "'w' must be a constant; count -1"),
        ({"op": "probe_wrong", "how": "no_rank"}, TABLE, "gave output 'y' no rank from 0 to 8"),
        ({"op": "probe_wrong", "how": "other_rows"}, TABLE, "'y' other rows than its inputs have"),
    ]
    targets = [
        write(tmp_path, f"p{i}", node, x, constants=WEIGHTS, inputs={"v": ROWS})
        for i, (node, x, _) in enumerate(cases)
    ]
    for line, target, (*_, message) in zip(problems(*targets), targets, cases, strict=True):
        assert line.startswith(f"{target}:") and message in line


PRELUDE = """#include <sluice_op.h>
#define PORTS(...) (const sluice_op_port[]){__VA_ARGS__, {0}}
#define ATTRIBUTES(...) .attributes = (const sluice_op_attribute[]){__VA_ARGS__, {0}}
#define OPERATOR(...) &(sluice_op_plugin){1, (const sluice_op *[]){&(sluice_op){__VA_ARGS__}, 0}}
#define F SLUICE_OP_FLOAT32
static int run() { return 0; }
static volatile char which[] = "which=?";
extern const sluice_op_plugin *tables[];
const sluice_op_plugin *sluice_op_entry(void) { return tables[which[6]]; }
"""


def operator(fields):
    """A sound operator but for `fields`, since a later initialiser wins."""
    return f'OPERATOR("mine", PORTS({{"x", F}}), PORTS({{"y", F}}), .run = run, {fields})'


MANY_PORTS = ", ".join(f'{{"p{i}", F}}' for i in range(17))
MANY_ATTRIBUTES = ", ".join(f'{{"a{i}", SLUICE_OP_REAL}}' for i in range(33))
FAULTY = {
    "0": "its sluice_op_entry returned NULL",
    "&(sluice_op_plugin){99}": "it was built for version 99 of sluice_op.h",
    "&(sluice_op_plugin){1}": "it has no operators",
    operator(".name = 0"): "operator 1: a name must be 1 to 64 letters",
    operator('.name = "a.b"'): "operator 'a.b': a name must be",
    operator('.name = "softmax"'): "operator 'softmax' has the name of a built-in one",
    operator('.name = "onnx"'): "operator 'onnx' has the name of a built-in one",
    operator('.name = "probe_dot"'): f"operator 'probe_dot' is already defined by {PROBES}",
    operator(".run = 0"): "operator 'mine': it has no run function",
    operator(".rows = 2"): "'rows' is 2",
    operator(".inputs = 0"): "it has no inputs",
    operator(".outputs = PORTS({0})"): "it has no outputs",
    operator(f".inputs = PORTS({MANY_PORTS})"): "it has more than 16 inputs",
    operator('.inputs = PORTS({"x", F}, {"x", F})'): "two inputs are named 'x'",
    operator('.inputs = PORTS({"x"})'): "input 'x': it takes no type",
    operator('.inputs = PORTS({"x", 1 << 20})'): "input 'x': there are no types 0x100000",
    operator('.inputs = PORTS({"x", F, SLUICE_OP_OPTIONAL})'): "so it needs a shape function",
    operator('.rows = 1, .inputs = PORTS({"x", F, SLUICE_OP_WHOLE})'): "no required input has rows",
    operator('.outputs = PORTS({"y", 3})'): "output 'y': it needs either one type or",
    operator('.outputs = PORTS({"y", F, SLUICE_OP_OPTIONAL})'): "it cannot have the flags 0x1",
    operator('.outputs = PORTS({"y", 0, SLUICE_OP_SAME_TYPE})'): "but no required input has",
    operator('ATTRIBUTES({"a"})'): "attribute 'a': there is no kind 0",
    operator('ATTRIBUTES({"a", 1}, {"a", 1})'): "two attributes are named 'a'",
    operator('ATTRIBUTES({"group", 1})'): "'group' has the name of a key that every node has",
    operator('ATTRIBUTES({"a", SLUICE_OP_CHOICE})'): "it has no choices",
    operator('ATTRIBUTES({"a", 4, 0, {1}, (const char *[]){"c", 0}})'): "not the index of a choice",
    operator('ATTRIBUTES({"a", SLUICE_OP_INTEGERS, 0, {.count = 1}})'): "not as many integers",
    operator(f"ATTRIBUTES({MANY_ATTRIBUTES})"): "it has more than 32 attributes",
}


def test_every_faulty_plugin_is_named_with_its_fault(tmp_path):
    def compiled(name, code):
        (tmp_path / "faulty.c").write_text(code)
        return build(tmp_path / name, tmp_path / "faulty.c", "-w")

    compiled("other.so", "int other;")
    compiled("needy.so", "void absent(void); void f(void) { absent(); }")
    (tmp_path / "text.so").write_text("not a library\n" * 10)
    (tmp_path / "empty.so").touch()
    (tmp_path / "half.so").write_bytes(PROBES.read_bytes()[:5000])
    faults = {
        "absent.so": "cannot open it: No such file",
        "libm.so.6": "cannot open it: No such file",  # the system's folders are not searched
        ".": "it is not a regular file",
        "text.so": "it is not a shared library",
        "empty.so": "it is not a shared library",
        "half.so": "the file is cut short",
        "other.so": "it has no function sluice_op_entry",
        "needy.so": "cannot load it: undefined symbol: absent",
    }
    # Compiled once; a byte in each copy picks its table.
    tables = f"const sluice_op_plugin *tables[] = {{{', '.join(FAULTY)}}};"
    image = compiled("tables.so", PRELUDE + tables).read_bytes()
    for i, message in enumerate(FAULTY.values()):
        (tmp_path / f"lib{i}.so").write_bytes(image.replace(b"which=?", b"which=%c" % i))
        faults[f"lib{i}.so"] = message
    # Nothing is said of the node: its operator may be in any of them.
    config = write(tmp_path, "p", {"op": "unheard_of"}, plugins=[PROBES, PROBES, *faults])
    for line, (name, message) in zip(problems(config), faults.items(), strict=True):
        assert f": plugin '{tmp_path}/{name}': " in line and message in line


def test_the_section_is_a_list_of_paths(tmp_path):
    rest = "inputs: {x: {dtype: int64, shape: [rows]}}\noutputs: {y: x}"
    for name, section in {"a": "libmine.so", "b": "[[a.so]]", "c": "[]", "d": ""}.items():
        (tmp_path / f"{name}.yaml").write_text(f"plugins: {section}\n{rest}")
    assert problems(*sorted(tmp_path.iterdir())) == [
        f"{tmp_path}/a.yaml:1:10: 'plugins': expected a list of paths, found 'libmine.so'",
        f"{tmp_path}/b.yaml:1:11: expected a path, found a list",
    ]


def test_only_the_file_that_names_a_plugin_has_its_operators(tmp_path):
    shift = {"op": "probe_shift"}
    names, lacks = write(tmp_path, "names", shift), write(tmp_path, "lacks", shift, plugins=[])
    outer = write(tmp_path, "outer", {"op": "pipeline", "path": "lacks.yaml"})
    lines = problems(names, lacks, outer)
    assert [line.split(":")[0] for line in lines] == [str(lacks)] * 2
    assert all("unknown operator 'probe_shift'" in line for line in lines)


def test_paths_variables_inlining_and_explain(tmp_path):
    inner = write(
        tmp_path / "inner", "p", {"op": "probe_total"}, plugins=["${LIBRARY}"], outputs={"x": "n"}
    )
    shutil.copy(PROBES, inner.with_name("libmine.so"))
    outer = write(tmp_path, "outer", {"op": "pipeline", "path": "inner/p.yaml", "repeat": 2})
    env = {"LIBRARY": "libmine.so"}
    printed = sluice("explain", inner, "--yaml", env=env).stdout
    assert f"plugins: [{tmp_path}/inner/libmine.so]" in printed
    (tmp_path / "printed.yaml").write_text(printed)
    with Server(outer, tmp_path / "printed.yaml", env=env) as server:
        client = server.connect()
        assert ask(client, "outer", [1, 1, 1]) == [1, 3, 6]
        assert client.infer({"x": [1, 1, 1]}, "p")["x"].tolist() == [1, 2, 3]
        assert copies(server, "libmine.so") == 2  # one for each target, not for each round


def test_a_model_folder_cannot_name_a_plugin(tmp_path):
    model = tiny_bert(tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "plugins": ["absent.so"]}))
    write(model, "pipeline", {"op": "probe_shift"}, plugins=["absent.so"])
    assert sluice("check", model).returncode == 0


def copies(server, name):
    """How many copies of the plugin the server has mapped."""
    maps = Path(f"/proc/{server.process.pid}/maps").read_text().splitlines()
    return len({line.split()[4] for line in maps if name in line})


def reload(server, outcome, count):
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log(rf"(?s)(.*?{outcome}){{{count}}}")


def test_a_reload_takes_the_rebuilt_plugin_and_streams_keep_the_old(tmp_path):
    library = Path(shutil.copy(PROBES, tmp_path / "libmine.so"))
    node, state = {"op": "probe_shift"}, {"last": ROWS | {"next": "n"}}
    outputs = {"y": "n", "last": "last"}
    config = write(tmp_path, "p", node, plugins=[library], state=state, outputs=outputs)
    rebuilt = build(tmp_path / "new.so", SOURCE, "-DEDITION=100").read_bytes()
    with Server(config) as server:
        client = server.connect()
        assert client.infer({"x": [1]}, stream="old")["y"] == [1]
        library.write_bytes(rebuilt[:5000])  # in place, as cp does
        reload(server, "reload failed", 1)
        assert ask(client, "", [2]) == [2]

        library.write_bytes(rebuilt)
        reload(server, "reloaded in", 1)
        assert ask(client, "", [2]) == [102]
        assert copies(server, "libmine.so") == 2
        assert client.infer({"x": [3]}, stream="old", end=True)["y"] == [3]
        server.wait_for_log("the old plans have drained")
        assert copies(server, "libmine.so") == 1


def test_a_library_that_stays_loaded_does_not_hide_later_ones(tmp_path):
    config = write(tmp_path, "p", {"op": "probe_shift"}, plugins=["libmine.so"])

    def rebuild(edition):
        build(tmp_path / "libmine.so", SOURCE, f"-DEDITION={edition}", "-Wl,-z,nodelete")

    rebuild(0)
    with Server(config) as server:
        client = server.connect()
        for edition in (1, 2):
            rebuild(edition)
            reload(server, "the old plans have drained", edition)
            assert ask(client, "", [0]) == [edition]


@pytest.mark.once
def test_a_plugin_in_cpp_with_hidden_symbols(tmp_path):
    if not shutil.which("c++"):
        pytest.skip("NOT TESTED: there is no C++ compiler; install g++")
    (tmp_path / "mine.cc").write_text("""#include <sluice_op.h>
        static int run(sluice_op_call *, const sluice_op_tensor *const[],
                       const sluice_op_tensor *const[]) { return SLUICE_OP_OK; }
        static const sluice_op_port ports[] = {{"x", SLUICE_OP_INT64}, {}};
        static const sluice_op op = {"mine", ports, ports, {}, 0, {}, {}, {}, run};
        SLUICE_OP_PLUGIN(&op)""")
    library = build(tmp_path / "a.so", tmp_path / "mine.cc", "-fvisibility=hidden", compiler="c++")
    assert ops(explain(write(tmp_path, "p", {"op": "mine"}, plugins=[library]))) == ["mine"]
