"""Each primitive as the arguments of a `torch.library` op, and back.

Exported programs store these schemas, so one may only gain arguments that have defaults.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from ..._frameworks.framework import Operands
from ..._primitives.aggregate import AGGREGATE, Aggregate
from ..._primitives.copy import COPY
from ..._primitives.cumsum import GROUP_CUMSUM
from ..._primitives.gather import GATHER
from ..._primitives.keyed import KEYED_GATHER, KEYED_SCATTER, Keyed
from ..._primitives.last_entry import LAST_ENTRY
from ..._primitives.nunique import GROUP_NUNIQUE
from ..._primitives.primitive import Primitive
from ..._primitives.quantile import GROUP_QUANTILE, GroupQuantile
from ..._primitives.row_dot import ROW_DOT
from ..._primitives.scatter import SCATTER
from ..._primitives.softmax import GROUP_SOFTMAX
from ..._primitives.topk import GROUP_TOPK
from ..._primitives.winners import WINNERS
from ..._rules.dtypes import FLOAT32, dtype_named
from ..._rules.index_rule import IndexRule
from ..._rules.keys import IndexedDim, Key, whole
from ..._rules.reducers import BY_NAME, refuse_reducer


class Schema(NamedTuple):
    name: str
    prototype: Primitive
    parameters: str  # as torch writes them; each is named after an operand or an option
    returns: str = "Tensor"

    @property
    def names(self) -> list[str]:
        return [parameter.split()[1].partition("=")[0] for parameter in self.parameters.split(", ")]

    def arguments(self, primitive: Any, operands: Operands) -> list[Any]:
        named = vars(primitive) | dict(zip(primitive.roles, operands, strict=True))
        if "rule" in named:
            named |= primitive.rule._asdict()
        if "reducer" in named:
            named["reducer"] = primitive.reducer.name
        if named.get("dtype") is not None:
            named["dtype"] = named["dtype"].name
        if named.get("alpha") is not None:
            named["alpha"] = named["alpha"].item()
        if isinstance(primitive, Keyed):
            named |= _key_arguments(primitive.key)
            named["indices"] = [named[index] for index in primitive.indices]
        return [named.get(name) for name in self.names]

    def call(self, arguments: Sequence[Any]) -> tuple[Primitive, Operands]:
        """The primitive and the operands that these arguments stand for."""
        # Torch leaves out the last arguments that have their defaults, which are the prototype's.
        named = dict(zip(self.names, arguments, strict=False))
        if "by_row" in named:
            named["rule"] = IndexRule(named["by_row"], named["ignored"])
        if "reducer" in named:
            named["reducer"] = BY_NAME.get(named["reducer"]) or refuse_reducer(named["reducer"])
        if named.get("dtype") is not None:
            named["dtype"] = dtype_named(named["dtype"])
        if "indices" in named:
            named["key"] = _key_from(named)
        options = {
            field.name: tuple(value) if isinstance(value := named[field.name], list) else value
            for field in fields(self.prototype)
            if field.name in named
        }
        primitive = self.prototype.along(options.pop("dim", 0), **options)
        if isinstance(primitive, Keyed):
            named |= dict(zip(primitive.indices, named["indices"], strict=True))
        return primitive, tuple(map(named.get, primitive.roles))


def _key_arguments(key: Key) -> dict[str, Any]:
    """The op's input is the key's view, with the indexed dims side by side."""
    return {
        "place": key.place,
        "named_dims": [each.named_dim for each in key.indexed],
        "names": [each.name for each in key.indexed],
        "given": [each.given for each in key.indexed],
    }


def _key_from(named: Mapping[str, Any]) -> Key:
    indexed = zip(named["named_dims"], named["names"], named["given"], strict=True)
    return Key(
        tuple(map(whole, named["input"].shape)),
        tuple(IndexedDim(named["place"] + number, *each) for number, each in enumerate(indexed)),
        named["place"],
    )


_RULE = "int dim, bool by_row, int? ignored"
_KEY = "int place, int[] named_dims, str[] names, bool[] given, int? ignored"
_AGGREGATE = (
    "Tensor src, Tensor groups, Tensor? take, Tensor? weight, Tensor? fill, int dim, SymInt size, "
    "str reducer, int? ignored_group, int? ignored_take"
)
_STATISTICS = f"{_AGGREGATE}, str? dtype, bool skipna, float correction, bool strict=False"
_ON_GROUPS = (
    "Tensor src, Tensor groups, Tensor? fill, Tensor? mask, int dim, SymInt size, int? ignored, "
    "bool skipna"
)
_QUANTILE = f"{_ON_GROUPS}, float[] qs, bool stacked, str? dtype, str name"

SCHEMAS = [
    Schema("copy", COPY, "Tensor input"),
    Schema("gather", GATHER, f"Tensor input, Tensor index, Tensor? fill, {_RULE}, str name"),
    Schema(
        "scatter",
        SCATTER,
        f"Tensor input, Tensor index, Tensor source, Scalar? alpha, {_RULE}, str reducer, "
        "bool include_self, bool scalar_source, bool in_order, str name",
    ),
    Schema("keyed_gather", KEYED_GATHER, f"Tensor input, Tensor[] indices, Tensor? fill, {_KEY}"),
    Schema(
        "keyed_scatter",
        KEYED_SCATTER,
        f"Tensor input, Tensor values, Tensor[] indices, {_KEY}, str reducer",
    ),
    Schema("aggregate", AGGREGATE, f"{_AGGREGATE}, bool strict=False"),
    Schema(
        "aggregate_with_arg",
        replace(AGGREGATE, return_arg=True),
        f"{_AGGREGATE}, bool narrow_arg, bool strict=False",
        "(Tensor, Tensor)",
    ),
    Schema("statistic", replace(AGGREGATE, default_float=FLOAT32), _STATISTICS),
    Schema(
        "statistic_with_arg",
        replace(AGGREGATE, default_float=FLOAT32, return_arg=True),
        _STATISTICS,
        "(Tensor, Tensor)",
    ),
    Schema(
        "group_softmax",
        GROUP_SOFTMAX,
        "Tensor src, Tensor groups, int dim, SymInt size, bool log, int? ignored",
    ),
    Schema("group_quantile", GROUP_QUANTILE, _QUANTILE),
    Schema(
        "group_quantile_with_arg",
        replace(GROUP_QUANTILE, return_arg=True),
        _QUANTILE,
        "(Tensor, Tensor, Tensor)",
    ),
    Schema("group_nunique", GROUP_NUNIQUE, _ON_GROUPS),
    Schema("group_topk", GROUP_TOPK, f"{_ON_GROUPS}, int k, bool largest", "(Tensor, Tensor)"),
    Schema("group_cumsum", GROUP_CUMSUM, f"{_ON_GROUPS}, bool backwards"),
    Schema(
        "row_dot",
        ROW_DOT,
        "Tensor left, Tensor left_index, Tensor right, Tensor right_index, int dim, "
        "SymInt[] shape, int? ignored_left, int? ignored_right",
    ),
    Schema(
        "winners",
        WINNERS,
        "Tensor arg, Tensor? take, Tensor? table, Tensor? src, Tensor? weight, int dim, "
        "str towards, SymInt[] src_shape, SymInt[]? weight_shape",
    ),
    Schema("last_entry", LAST_ENTRY, "Tensor index, int dim, SymInt size, int? ignored"),
]


_BY_KIND = {type(schema.prototype): schema for schema in SCHEMAS}
_BY_NAME = {schema.name: schema for schema in SCHEMAS}


def schema_of(primitive: Primitive) -> Schema:
    if isinstance(primitive, GroupQuantile):
        return _BY_NAME["group_quantile" + "_with_arg" * primitive.return_arg]
    if not isinstance(primitive, Aggregate):
        return _BY_KIND[type(primitive)]
    # An op has a fixed number of results. The shorter schemas serve the usual calls.
    name = "aggregate" if primitive.is_like_scatter and primitive.dtype is None else "statistic"
    return _BY_NAME[name + "_with_arg" * primitive.return_arg]
