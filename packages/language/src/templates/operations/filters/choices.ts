import { isTruthy, toText } from '../../values/data.ts';
import { bind, defined, type Operation, type Operations, takes, Undefined } from '../operation.ts';

const fallback: Operation = {
  lenient: 'value',
  run(value, given) {
    const [other = '', whenFalse = false] = bind(['default_value', 'boolean'], given);
    return value instanceof Undefined || (isTruthy(defined(whenFalse)) && !isTruthy(defined(value))) ? other : value;
  },
};

export const choiceFilters: Operations = {
  default: fallback,
  d: fallback,
  mandatory: {
    lenient: 'value',
    run(value, given) {
      const [message] = bind(['msg'], given);
      if (value instanceof Undefined && value.failure.kind === 'undefined' && message !== undefined) {
        throw new Error(toText(defined(message)));
      }
      return defined(value);
    },
  },
  ternary: {
    lenient: 'value',
    run(value, given) {
      const [yes = null, no = null, none] = bind(['true_val', 'false_val', 'none_val'], given);
      if (value === null && none !== undefined) return none;
      return isTruthy(defined(value)) ? yes : no;
    },
  },
  bool: takes('', (value) => /^(true|yes|on|1)$/i.test(toText(value))),
};
