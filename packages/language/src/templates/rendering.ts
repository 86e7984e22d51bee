import { randomId } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Place } from '../site/site-files.ts';
import { type CallSite, leadingKeys } from './instrument.ts';
import { mutatingMethods } from './methods.ts';
import { fromEngine } from './minijinja.ts';
import { defined, type Maybe, Undefined, UndefinedUse } from './operation.ts';
import { keyOf, type ReadyStep, RenderStopped, runSteps, undefinedName } from './run-steps.ts';
import { type Answer, describeFailure, type Failure, nameQuestion, type Question, type Scope } from './scope.ts';
import { toText } from './values.ts';

/** Starts text that stands in the engine for what it can't hold. It is random, so no fact can imitate it. */
const mark = `\0${randomId()}`;
export const markers = { _outer: `${mark}outer`, _missing: `${mark}missing` };

type Locate = (names: Json, from: string | undefined) => string;

/** One render of one template. It answers the engine's calls, and keeps the first failure. */
export class Rendering {
  failure: Failure | undefined;
  sensitive = false;
  /** The value of a template that is a single expression. */
  result: Json = null;
  lastSite: CallSite | undefined;
  /** What marked text stands for: undefined values, and the values of `HeldNames`. */
  private readonly held: Maybe[] = [];
  private readonly ownCopies = new Set<unknown>();
  private printed = 0;

  constructor(
    private readonly scope: Scope,
    private readonly place: Place,
    private readonly locate: Locate,
  ) {}

  /** Never throws, which would corrupt the engine. After a failure the engine runs on with none, and gets no say. */
  call(site: CallSite, base: unknown, passed: unknown[]): Json {
    if (this.failure) return null;
    this.lastSite = site;
    try {
      return this.deliver(site, this.evaluate(site, base, this.ready(site, passed)));
    } catch (error) {
      this.failure = this.placed(failureOf(error), site);
      return null;
    }
  }

  placeOf({ file, line }: Pick<CallSite, 'file' | 'line'>): Place {
    if (file !== undefined) return { file, line, column: 1 };
    return { ...this.place, line: this.place.line + line - 1 };
  }

  private placed(failure: Failure, site: CallSite): Failure {
    return failure.place ? failure : { ...failure, place: this.placeOf(site) };
  }

  private ready({ steps }: CallSite, passed: unknown[]): ReadyStep[] {
    if (passed.length === 0) return steps as ReadyStep[];
    let next = 0;
    return steps.map((step) => ({
      ...step,
      args: step.args.map((arg) => (arg === undefined ? this.receive(passed[next++]) : arg)),
    }));
  }

  private receive(value: unknown): Maybe {
    if (typeof value !== 'string' || !value.startsWith(mark)) return fromEngine(value);
    return this.held[Number(value.slice(mark.length))] ?? null;
  }

  private evaluate(site: CallSite, base: unknown, steps: ReadyStep[]): Maybe {
    const start = site.base;
    if (start.kind === 'fleet') return this.fromFleet(site, fromEngine(base), steps);
    if (start.kind === 'secret') {
      const name = toText(fromEngine(base));
      return runSteps(this.ask({ kind: 'secret', key: `secret(${name})`, name }, 'The secret', start.written), steps);
    }
    if (start.kind !== 'name') {
      return runSteps(Array.isArray(base) ? base.map((item) => this.receive(item)) : this.receive(base), steps);
    }
    if (base === markers._outer) {
      const keys = steps.slice(0, leadingKeys(steps));
      const written = keys.every((_key, index) => site.steps[index]?.args[0] !== undefined);
      const value = this.ask(nameQuestion(start.name, keys.map(keyOf)), keys.at(-1)?.text ?? start.name, written);
      return runSteps(value, steps.slice(keys.length));
    }
    const rest = steps.slice(start.followed);
    if (base === markers._missing) return runSteps(undefinedName(steps[start.followed - 1]?.text ?? start.name), rest);
    return this.fromLocal(base, rest);
  }

  private fromLocal(base: unknown, steps: ReadyStep[]): Maybe {
    const keys = leadingKeys(steps);
    const step = steps[keys];
    const isOwnCopy = this.ownCopies.has(base);
    const change = step?.kind === 'method' && isOwnCopy ? mutatingMethods.get(step.name) : undefined;
    if (!step || !change) return runSteps(this.receive(base), steps);
    const target = defined(runSteps(this.receive(base), steps.slice(0, keys)));
    // What goes in is copied, so that a later change can't reach the host's data through it.
    return runSteps(change(target, step.args.map(defined).map(copyOf)), steps.slice(keys + 1));
  }

  private fromFleet(site: CallSite, target: Json, steps: ReadyStep[]): Maybe {
    const key = `fleet(${JSON.stringify([site.id, target, steps.map((step) => step.args)])})`;
    return this.ask({ kind: 'fleet', key, target, view: viewOf(steps) }, 'fleet()');
  }

  /** A question that is `written` out can't have been shaped by a secret, so its own failure may be told in full. */
  private ask(question: Question, text: string, written = false): Maybe {
    const { value, failure: found, sensitive } = this.scope.ask(question);
    const failure = found && written && !found.place ? { kind: found.kind, message: describeFailure(found) } : found;
    if (sensitive) this.sensitive = true;
    if (failure?.kind === 'undefined' || failure?.kind === 'pending') return new Undefined(failure);
    if (failure) throw new RenderStopped(failure);
    return value === undefined ? undefinedName(text) : value;
  }

  private deliver(site: CallSite, found: Maybe): Json {
    if (found instanceof Undefined && site.use === 'lenient') {
      return this.hold(new Undefined(this.placed(found.failure, site)));
    }
    const value = defined(found);
    if (site.use === 'template') return this.locate(value, site.file);
    if (typeof value === 'number' && !Number.isFinite(value))
      throw new Error('It divides by zero, or a number is too large.');
    if (site.use === 'held') return this.hold(value);
    if (site.use === 'mutable') return this.holdCopy(value);
    if (site.use === 'text') return this.print(toText(value));
    if (site.use !== 'result') return value;
    this.result = value;
    return '';
  }

  private hold(value: Maybe): string {
    return `${mark}${this.held.push(value) - 1}`;
  }

  private holdCopy(value: Json): string {
    const marked = this.hold(copyOf(value));
    this.ownCopies.add(marked);
    return marked;
  }

  private print(text: string): string {
    this.printed += text.length;
    if (this.printed > limits.templateOutputChars) throw new RenderStopped(tooMuchOutput);
    return text;
  }
}

export const tooMuchOutput: Failure = {
  kind: 'error',
  message: `This template gives more than ${limits.templateOutputChars} characters, the limit.`,
};

/** Unlike `structuredClone`, it doesn't let two places share one list. */
function copyOf(value: Json): Json {
  return JSON.parse(JSON.stringify(value));
}

function viewOf(steps: ReadyStep[]): (hosts: Json[]) => Answer {
  return (hosts) => {
    try {
      const value = runSteps(hosts, steps);
      return value instanceof Undefined ? { failure: value.failure } : { value };
    } catch (error) {
      return { failure: { ...failureOf(error), kind: 'error' } };
    }
  };
}

function failureOf(error: unknown): Failure {
  if (error instanceof RenderStopped) return error.failure;
  if (error instanceof UndefinedUse) return error.value.failure;
  return { kind: 'error', message: 'This template failed.', detail: messageOf(error) };
}
