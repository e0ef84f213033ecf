"""Shorter LLVM code for what kernels do most. It means the same as Numba's, and takes less time to make and to read."""

import operator
from collections import Counter
from typing import Any

from numba.core import ir, types
from numba.core.lowering import Lower

from .signatures import remembering


class Lowering(Lower):
    def init(self) -> None:
        super().init()
        # What the first block assigns once and for all needs no slot on the stack. Above all that is the arguments,
        # whose named tuples would be loaded whole at every use.
        assignments = Counter(name for block in self.blocks.values() for name in _assigned_in(block))
        early = _assigned_in(self.blocks[self.firstblk])
        self._singly_assigned_vars.update(name for name in early if assignments[name] == 1)

    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        """Numba first looks in vain for three forms with a constant operand, which only powers have."""
        if operation in (operator.pow, operator.ipow):
            return super().lower_binop(result_type, expression, operation)
        signature = self.fndesc.calltypes[expression]
        typing = remembering(self.context.typing_context)
        function = typing.resolve_value_type(operation)
        implementation = self.context.get_function(function, typing.resolve_function_type(function, signature.args, {}))
        result = implementation(
            self.builder, tuple(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        )
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_plain(array, signature):
            return super().lower_getitem(result_type, expression, array, index, signature)
        dtype = signature.args[0].dtype
        value = self.context.unpack_value(self.builder, dtype, self._address(array, index, signature))
        return self.context.cast(self.builder, value, dtype, result_type)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if not self._is_plain(array, signature):
            return super().lower_setitem(array, index, value, signature)
        dtype = signature.args[0].dtype
        self.context.pack_value(
            self.builder, dtype, self._cast_var(value, dtype), self._address(array, index, signature)
        )

    def _is_plain(self, array: Any, signature: Any) -> bool:
        """Whether this is one number of a contiguous vector, without a check of the bounds."""
        kind = self.typeof(array.name)
        if type(kind) is not types.Array or self.context.enable_boundscheck:
            return False
        return kind.ndim == 1 and kind.is_contig and kind.aligned and signature.args[1] in (types.intp, types.uintp)

    def _address(self, array: Any, index: Any, signature: Any) -> Any:
        builder = self.builder
        model = self.context.data_model_manager[signature.args[0]]
        fields = self.loadvar(array.name)
        position = self._cast_var(index, signature.args[1])
        if signature.args[1].signed:
            length = builder.extract_value(fields, [model.get_field_position("shape"), 0])
            is_negative = builder.icmp_signed("<", position, position.type(0))
            position = builder.select(is_negative, builder.add(position, length), position)
        return builder.gep(model.get(builder, fields, "data"), [position])


def _assigned_in(block: Any) -> list[str]:
    return [assignment.target.name for assignment in block.find_insts(ir.Assign)]
