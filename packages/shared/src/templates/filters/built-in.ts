import type { Environment } from 'minijinja-js';
import type { Json } from '../../json.ts';
import { createEnvironment, discardEngine, engineInstance, fromEngine } from '../minijinja.ts';
import type { Given, Operation, Operations } from '../operation.ts';

let engine: { instance: object; environment: Environment } | undefined;

function builtIn(name: string): Operation {
  return {
    run(value: Json, { positional, named }: Given) {
      const instance = engineInstance();
      if (engine?.instance !== instance) engine = { instance, environment: createEnvironment() };
      const names = [...positional.map(() => ''), ...[...named.keys()].map((key) => `${key}=`)];
      const call = `value|${name}(${names.map((prefix, index) => `${prefix}args[${index}]`).join(', ')})`;
      try {
        return fromEngine(engine.environment.evalExpr(call, { value, args: [...positional, ...named.values()] }));
      } catch (error) {
        if (error instanceof WebAssembly.RuntimeError) discardEngine();
        throw error;
      }
    },
  };
}

/** Filters that the engine does as Jinja does, and that can't give an undefined value. */
export const builtInFilters: Operations = Object.fromEntries(
  ['title', 'capitalize', 'batch', 'slice', 'dictsort', 'pprint'].map((name) => [name, builtIn(name)]),
);
