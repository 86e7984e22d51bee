// The lines that pass between an agent and a custom provider. docs/custom-providers.md describes them.
// The helper's published types include this file, so it imports nothing.

export const providerProtocol = 1;

export type Fields = Record<string, unknown>;

/** The first line of the input. */
export interface CallHeader {
  protocol: number;
  call: 'observe' | 'apply';
  type: string;
  state_dir: string;
}

/** A further line of `observe`. */
export interface ObserveLine<Spec = Fields> {
  id: string;
  name: string;
  spec: Spec;
}

/** A further line of `apply`. */
export interface ApplyLine<Spec = Fields, Current = Fields> extends ObserveLine<Spec> {
  /** The same id comes again when this operation is tried again. */
  operation: string;
  /** `run`: it is as declared, and was notified. */
  action: 'create' | 'update' | 'delete' | 'run';
  /** What `observe` answered. */
  current: Current | null;
  notified: boolean;
}

/** The first line of the output. A program that lacks the call's version says no more. */
export interface Greeting {
  protocols: number[];
}

/** A further line of the output. Without an id, it is the answer for every resource that has no other. */
export type AnswerLine =
  | { id: string; current: Fields | null }
  | { id: string; done: true; message?: string }
  | { id?: string; error: string }
  | { id?: string; retry_after_ms: number };
