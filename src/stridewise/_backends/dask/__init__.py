"""The ops on Dask arrays, as graphs whose tasks call the kernels on chunks.

Every operand is cut at the same places on all dims but `dim`, which makes *columns* that never
exchange data. Within a column, each chunk of the index names some *slots*: places in the array that
is read or written. A scatter reduces each chunk to one value per slot, and routes those values to
the chunks that own the slots. A gather routes its requests the same way, and the replies back.

    lazy_forms                    the backend, which chooses the graph for a plan
    keyed_graph                   restates a key as an index, for a gather or a scatter
    softmax_graph                 builds a softmax from aggregates and gathers
    gather_graph, scatter_graph   lay out the tasks of each column
    collecting                    brings each group together, for a median or a top k
    cumsum_graph                  passes running sums from chunk to chunk
    routing                       the all-to-all exchange, in stages
    index_tasks                   the tasks that read an index
    graph, chunks                 task names, and where the arrays are cut
    unknown_sizes                 placeholders for the lengths of filtered chunks
    slots, reduction, partials    what runs inside the tasks
"""
