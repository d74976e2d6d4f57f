"""Nothing is lost, whichever way a config is split."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.plan import EmptyGroup
from airflow_rocprof.core.planning.options import SplitOptions
from airflow_rocprof.core.planning.split import split_benchmark, write_subset
from airflow_rocprof.core.util.errors import InputError
from tests.core.benchmarks.configs import (
    FINAL,
    SGEMM,
    exact,
    group,
    groups_of,
    kernels_of,
    load,
    sizes_of,
    split,
    work_of,
    write_config,
)
from tests.support import EXAMPLE, recorded

EXTENT = st.integers(1, 600)
DIMENSION = st.one_of(
    st.tuples(EXTENT),
    st.tuples(st.integers(200, 600), EXTENT),
    st.tuples(EXTENT, st.integers(200, 600), EXTENT),
    st.tuples(EXTENT, st.integers(0, 300), st.integers(200, 300), EXTENT),
).map(list)
PROBLEM_TYPES = [
    (SGEMM, 4),
    ({"DataType": "h", "UseBias": 1}, 3),
    (
        {
            "OperationType": "TensorContraction",
            "IndexAssignmentsA": [0, 2, 3],
            "IndexAssignmentsB": [1, 2, 3],
        },
        4,
    ),
    ({"OperationType": "ConvolutionForward"}, 5),
]
FORKS = [{"DepthU": [8, 16, 32]}, {"Groups": [[{"A": 1}, {"A": 2, "B": 1}], [{"C": 0}, {"C": 1}]]}]
WAYS = st.one_of(
    st.builds(dict, shards=st.integers(1, 9)),
    st.builds(dict, sizes_per_shard=st.integers(3, 30)),
)


@st.composite
def entries(draw, kind, rank):
    is_gemm = "Contraction" not in str(kind) and "Convolution" not in str(kind)
    size = st.lists(EXTENT, min_size=rank, max_size=rank)
    later = st.lists(st.just(0) | st.just([2]) | DIMENSION, max_size=rank - 1 + 4 * is_gemm)
    forms = [
        st.builds(dict, Exact=size),
        st.builds(dict, Exact=st.builds(dict, sizes=size, stridesA=st.just([-1, 640]))),
        st.builds(lambda first, rest: {"Range": [first, *rest]}, DIMENSION, later),
    ]
    if is_gemm:
        forms.append(size.map(lambda numbers: {"Exact": [*numbers, 0, -1, 640, 700]}))
    if rank == 5:
        forms.append(st.builds(dict, Conv=st.builds(dict, n=EXTENT, c=EXTENT, k=EXTENT)))
    listed = draw(st.lists(st.one_of(forms), max_size=4))
    return listed + listed[: draw(st.integers(0, 1))] + [{"MinStride": [9] * rank}] * draw(st.booleans())


@st.composite
def problems(draw):
    kind, rank = draw(st.sampled_from(PROBLEM_TYPES))
    groups = []
    for _ in range(draw(st.integers(kind.get("OperationType", "GEMM") != "GEMM", 3))):
        beside = draw(st.sampled_from([[], [{"BiasTypeArgs": ["s", "h"]}, {"ICacheFlush": [False, True]}]]))
        forks = draw(st.sampled_from([None, FORKS[:1], FORKS]))
        custom = draw(st.sampled_from([None, ["one", "two", "three"]]))
        listed = draw(entries(kind, rank)) or None
        groups.append(group(listed, beside=beside, ForkParameters=forks, CustomKernels=custom, Unknown=None))
    return [kind, *groups]


@given(
    listed=st.lists(problems(), min_size=1, max_size=3),
    way=WAYS,
    compile_seconds=st.sampled_from([0, 1e-5, 1]),
    expand_ranges=st.booleans(),
    split_kernels=st.booleans(),
)
def test_shards_ask_for_exactly_the_work_of_any_config(
    tmp_path_factory, listed, way, compile_seconds, expand_ranges, split_kernels
):
    folder = tmp_path_factory.mktemp("split")
    top_level = {"GlobalParameters": {"ExpandRanges": expand_ranges}, "LibraryClient": None}
    config = write_config(folder / "config.yaml", *listed, **top_level)
    assume(0 < work_of([load(config)]).total() < 200)
    plan, shards = split(config, folder, compile_seconds=compile_seconds, split_kernels=split_kernels, **way)

    assert work_of(shards, split_kernels) == work_of([load(config)], split_kernels)
    assert all(list(sizes_of(*each)) for shard in shards for each in groups_of(shard))
    shapes = {shape for shard in plan.shards for shape in read_benchmark(folder / shard.file).shapes()}
    assert shapes == read_benchmark(config).shapes().keys()
    estimates = [shard.estimated_seconds for shard in plan.shards]
    assert estimates == sorted(estimates, reverse=True)
    if "shards" in way:
        assert len(shards) <= way["shards"]
    else:
        assert all(len(groups_of(shard)) == 1 for shard in shards)
        assert not expand_ranges or all(work_of([s]).total() <= way["sizes_per_shard"] for s in shards)


@pytest.mark.parametrize("way", [{"shards": 8}, {"sizes_per_shard": 2}])
def test_ranges_stay_whole_when_they_are_not_expanded(tmp_path, way):
    ranges = [{"Range": [[64, 512], 0, [1], [64]]}, {"Range": [[32, 96], 0, [1], [32]]}]
    config = write_config(tmp_path / "c.yaml", [SGEMM, group(ranges)], GlobalParameters={"ExpandRanges": 0})
    _, shards = split(config, tmp_path / "out", compile_seconds=0, **way)
    assert [groups_of(shard)[0][1][FINAL][0]["ProblemSizes"] for shard in shards] == [ranges[:1], ranges[1:]]


def test_a_convolution_s_range_is_cut_into_ranges(tmp_path):
    problem = [{"OperationType": "ConvolutionForward"}, group([{"Range": [[10, 20], 0, [3]]}])]
    _, shards = split(write_config(tmp_path / "c.yaml", problem), tmp_path / "out", sizes_per_shard=1)
    assert [groups_of(shard)[0][1][FINAL][0]["ProblemSizes"] for shard in shards] == [
        [{"Range": [[side], [side], [3]]}] for side in (20, 10)
    ]


@pytest.mark.parametrize(("sizes_per_shard", "warned"), [(1, True), (2, False)])
def test_cutting_a_grouped_gemm_is_warned_of(tmp_path, caplog, sizes_per_shard, warned):
    problem = [SGEMM | {"GroupedGemm": True}, group(exact([8] * 4, [9] * 4))]
    split(write_config(tmp_path / "c.yaml", problem), tmp_path, sizes_per_shard=sizes_per_shard)
    assert ("is a grouped GEMM" in caplog.text) == warned


def test_a_grouped_gemm_stays_whole_in_balanced_shards_and_in_a_subset(tmp_path):
    sizes = group(exact([800] * 4, [900] * 4))
    config = write_config(tmp_path / "c.yaml", [SGEMM | {"GroupedGemm": True}, sizes])
    shapes = list(read_benchmark(config).shapes())

    plan = split_benchmark(config, tmp_path / "plan", SplitOptions(shards=2, compile_seconds=0))
    write_subset(read_benchmark(config), shapes[:1], tmp_path / "subset.yaml")

    assert [shard.sizes for shard in plan.shards] == [2]
    assert list(read_benchmark(tmp_path / "subset.yaml").shapes()) == shapes


def test_values_and_key_order_survive_and_aliases_do_not(tmp_path):
    (config := tmp_path / "c.yaml").write_text("""
        Mine: {version: '4.10', on: 'yes', octal: 010, small: 1.0e-05, text: 1e5, nothing: ~, name: é}
        BenchmarkProblems:
        - - &type {DataType: s, TransposeA: 1}
          - &group {BenchmarkFinalParameters: [ProblemSizes: [Exact: [1, 2, 3]]]}
          - *group
        - - {<<: *type, TransposeA: 0}
          - *group
        LibraryClient:
    """)
    _, [shard] = split(config, tmp_path / "out", shards=1)
    assert shard == load(config)
    assert (list(shard), str(shard["Mine"])) == (list(load(config)), str(load(config)["Mine"]))
    assert "*" not in (tmp_path / "out/c_00.yaml").read_text()


def test_groups_without_sizes_are_listed_and_left_out(tmp_path):
    config = write_config(
        tmp_path / "c.yaml", [SGEMM, group(None)], [SGEMM, group(exact([1] * 4)), group([])]
    )
    plan, [shard] = split(config, tmp_path / "out", shards=4)
    assert plan.empty_groups == [EmptyGroup(0, 0), EmptyGroup(1, 1)]
    assert shard["BenchmarkProblems"] == [[SGEMM, group(exact([1] * 4))]]


@pytest.mark.parametrize("count", [3, 7, 8])
def test_the_kernels_of_one_size_are_shared_evenly(tmp_path, count):
    config = recorded("tensile-results/tensilelite_gfx950_2026/config.yaml")
    _, shards = split(config, tmp_path, shards=count, split_kernels=True)
    assert work_of(shards, by_kernel=True) == work_of([load(config)], by_kernel=True)
    assert max(work_of([shard], by_kernel=True).total() for shard in shards) <= 1.15 * 704 / count


def test_a_part_without_custom_kernels_has_no_parameters_for_them(tmp_path):
    settings = group(exact([8] * 4), kernels=4, CustomKernels=["one"], InternalSupportParams={"A": 1})
    _, shards = split(
        write_config(tmp_path / "c.yaml", [SGEMM, settings]), tmp_path, shards=4, split_kernels=True
    )
    parts = [each for shard in shards for _, each in groups_of(shard)]
    parts.sort(key=lambda part: -len(kernels_of(part)))
    assert [len(kernels_of(part)) for part in parts] == [2, 1, 1, 1]
    assert [part["InternalSupportParams"] for part in parts] == [{"A": 1}, None, None, None]


def test_subset_has_the_chosen_shapes_alone(tmp_path):
    chosen = list(read_benchmark(EXAMPLE).shapes())[1::5]
    write_subset(read_benchmark(EXAMPLE), chosen, tmp_path / "subset.yaml")
    assert list(read_benchmark(tmp_path / "subset.yaml").shapes()) == chosen
    assert work_of([load(tmp_path / "subset.yaml")]) <= work_of([load(EXAMPLE)])
    with pytest.raises(InputError, match="none of the shapes"):
        write_subset(read_benchmark(EXAMPLE), [], tmp_path / "subset.yaml")
