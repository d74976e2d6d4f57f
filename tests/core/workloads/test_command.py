import pytest

from airflow_rocprof.core.util.errors import InputError, SetupError

HAND_BACK = 'printf "data_type,transpose_a,transpose_b,m,n,batch,k,ns\\ns,0,0,1,2,1,3,40\\n" > "$1"; cat "$2"'


def test_fills_in_the_shard_and_the_output_folder(node):
    shard = node.write("{out}.csv", "m,n,k\n1,2,3\n")
    command = ["sh", "-c", HAND_BACK, "sh", "{out}/measurements.csv", "{shard}"]

    assert node.profile(shard, command=command, devices="cpu").status == "complete"
    assert [row.ns for row in node.measurements] == [40]
    assert (node.out / "output.log").read_text() == shard.read_text()


def test_refuses_what_cannot_run(node):
    with pytest.raises(InputError, match="there is no shard"):
        node.profile(command=["cat", "{shard}"], devices="cpu")
    with pytest.raises(SetupError, match="'no-such-program' was not found"):
        node.profile(command=["no-such-program"], devices="cpu")
