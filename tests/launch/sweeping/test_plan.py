import pytest

from launch import flags, sweep
from ordinal_jax.errors import InputError
from ordinal_jax.runs.sweeps.plan import make_plan


def plan(text):
    return make_plan(flags.parse(["--dataset=lidc", *text.split()], sweep.main.groups))


def names(text):
    return [run.name for run in plan(text).runs]


def test_a_flag_goes_to_the_methods_that_use_it():
    runs = plan("--methods=ce,morf --folds=2 --num_trees=5 --grid=depth=3,4 --epochs=7").runs
    assert [run.name for run in runs] == ["ce-fold2", "morf-depth=3-fold2", "morf-depth=4-fold2"]
    records = [run.settings.as_json() for run in runs]
    found = [[record.get(flag) for flag in ("epochs", "num_trees", "depth")] for record in records]
    assert found == [[7, None, None], [7, 5, 3], [7, 5, 4]]


def test_grids_are_crossed_or_varied_one_at_a_time_and_seeds_are_repeats():
    grids = "--methods=morf --grid=num_trees=4,2,6 --grid=depth=3,2 --grid=seed=0,1"
    crossed, alone = plan(grids).runs, plan(f"{grids} --one_at_a_time").runs
    assert (len(crossed), len({run.variant for run in crossed})) == (60, 6)
    assert (len(alone), len({run.variant for run in alone})) == (40, 4)


@pytest.mark.parametrize("first", [0, 1])
def test_shards_do_every_run_once(first):
    shards = [plan(f"--methods=ce,corf --shard={first + i}/3") for i in range(3)]
    done = [run.name for shard in shards for run in shard.runs[shard.options.share]]
    assert sorted(done) == sorted(names("--methods=ce,corf"))


def test_values_that_are_lists_or_paths_get_folders_of_their_own():
    runs = plan('--methods=ce --folds=0 --grid=augment="mirror,flip",shift').runs
    assert [run.settings.method_options.augment for run in runs] == [("mirror", "flip"), ("shift",)]
    folders = names("--methods=ce --folds=0 --grid=data=../a/b,.._a_b")
    assert len(set(folders)) == 2 and "/" not in "".join(folders)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "`methods` is missing"),
        ("--methods=ce,morph", "no method 'morph'"),
        ("--methods=ce,ce", "lists 'ce' twice"),
        ("--methods=ce --depth=3", "`depth` has no effect"),
        ("--methods=ce --grid=epoch=1,2", "Did you mean epochs"),
        ("--methods=ce --grid=epochs", "takes a flag and its values"),
        ("--methods=ce --grid=epochs=1,0", "`epochs` must be at least 1"),
        ("--methods=ce --grid=epochs=1,2 --epochs=3", "also in the `grid`"),
        ("--methods=ce --grid=fold=1,2", "Use `folds`"),
        ("--methods=ce --folds=0,all", "no test rows"),
        ("--methods=ce --shard=3/2", "`shard` takes"),
        ("--methods=ce --grid=seed=" + ",".join(map(str, range(2001))), "at most 10,000 runs"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named_before_any_run(text, words):
    with pytest.raises(InputError, match=words):
        plan(text)
