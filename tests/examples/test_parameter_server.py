import re

from examples_support import example
from launch_support import printed_lines


def test_the_model_is_good_and_the_same_for_any_number_of_servers(launch_engine):
    lines = printed_lines("-n4", "-s2", "--", *example("parameter_server"))
    assert [line.partition(":")[0] for line in lines] == [f"worker {rank}" for rank in range(4)]
    (result,) = {line.partition(":")[2] for line in lines}
    assert float(re.search(r"accuracy ([\d.]+)", result)[1]) > 0.95
    assert printed_lines("-n4", "-s1", "--", *example("parameter_server")) == lines
