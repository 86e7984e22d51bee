import type { Json } from '@trueup/shared/json';
import { isTrap, readEngineError } from '../engine-failure.ts';
import { createEnvironment, discardEngine, fromEngine, PerEngine } from '../minijinja.ts';
import type { Given, Operation, Operations } from '../operation.ts';

const environment = new PerEngine(createEnvironment);

function builtIn(name: string): Operation {
  return {
    run(value: Json, { positional, named }: Given) {
      const names = [...positional.map(() => ''), ...[...named.keys()].map((key) => `${key}=`)];
      const call = `value|${name}(${names.map((prefix, index) => `${prefix}args[${index}]`).join(', ')})`;
      try {
        return fromEngine(environment.get().evalExpr(call, { value, args: [...positional, ...named.values()] }));
      } catch (error) {
        if (isTrap(error)) discardEngine();
        throw new Error(readEngineError(error).cause);
      }
    },
  };
}

/** Filters that are left to the engine, as they can't give an undefined value. */
export const builtInFilters: Operations = Object.fromEntries(
  ['title', 'capitalize', 'batch', 'slice', 'dictsort', 'pprint'].map((name) => [name, builtIn(name)]),
);
