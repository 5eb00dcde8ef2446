"""A node that other processes can import."""

import tablewright as tw


@tw.derived("sizes", inputs=["cases"], partition_by="county")
def sizes(cases):
    return [{"size": cases.num_rows}]
