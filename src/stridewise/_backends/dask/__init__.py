"""The ops on Dask arrays, as graphs whose tasks call the kernels on chunks.

Every operand is cut at the same places on all dims but `dim`, which makes *columns* that never
exchange data. Within a column, each chunk of the index names some *slots* of the target or table.
A scatter reduces each chunk to one value a slot, and routes those to the chunks that own the slots.
A gather routes requests for slots the same way, and the replies back.

    lazy_forms                    the backend, which hands a plan to one of
    keyed_graph                   which restates a key as an index for
    softmax_graph                 which composes a softmax of
    gather_graph, scatter_graph   which lay out the tasks of each column, with
    routing                       the all-to-all exchange, in stages
    index_tasks                   the tasks that read an index
    graph, chunks                 task names, and where the arrays are cut
    unknown_sizes                 placeholders for the lengths of filtered chunks
    slots, reduction, partials     what runs inside the tasks
"""
