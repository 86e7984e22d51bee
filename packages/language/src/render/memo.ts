import type { Question } from '../templates/scope.ts';
import { fingerprintOf, type TracedAnswer, type TracedScope } from './traced.ts';

export interface Read {
  question: Question;
  answer: TracedAnswer;
}

/** Notes each distinct question, in the order of asking. */
export class Recorder implements TracedScope {
  readonly trace: Read[] = [];
  private answers: Map<string, TracedAnswer> | undefined;

  constructor(private readonly scope: TracedScope) {}

  ask(question: Question): TracedAnswer {
    this.answers ??= new Map();
    let answer = this.answers.get(question.key);
    if (answer === undefined) {
      answer = this.scope.ask(question);
      this.answers.set(question.key, answer);
      this.trace.push({ question, answer });
    }
    return answer;
  }
}

export interface Weighed<Result> {
  result: Result;
  /** Roughly, its bytes. */
  weight: number;
}

/** A pure computation that got the same answers so far asks the same question next, so its runs form a tree. */
type Node = { question: Question; next: Map<string, Node> } | Weighed<unknown>;

const nodeBytes = 400;

/**
 * Remembers results by what was read to make them, so a look-up costs as much as those reads, however many results
 * there are. When half of the budget is full, whatever went unused since that last happened is forgotten.
 */
export class Memo {
  private young = new WeakMap<object, Node>();
  private old = new WeakMap<object, Node>();
  private weight = 0;

  constructor(private readonly budgetBytes: number) {}

  /** `compute` must be a function of `owner` and of what it asks the recorder, and nothing else. */
  recall<Result>(owner: object, scope: TracedScope, compute: (recorder: Recorder) => Weighed<Result>): Result {
    const recent = follow(this.young.get(owner), scope);
    if (recent) return recent.result as Result;
    const recorder = new Recorder(scope);
    const found = follow(this.old.get(owner), recorder) ?? compute(recorder);
    this.remember(owner, recorder.trace, found);
    return found.result as Result;
  }

  private remember(owner: object, trace: Read[], leaf: Weighed<unknown>): void {
    if (this.weight > this.budgetBytes / 2) [this.old, this.young, this.weight] = [this.young, new WeakMap(), 0];
    let node = this.young.get(owner);
    let attach = (added: Node): unknown => this.young.set(owner, added);
    for (const { question, answer } of trace) {
      if (node === undefined || !('next' in node)) {
        node = { question, next: new Map() };
        attach(node);
        this.weight += nodeBytes + question.key.length;
      }
      const [next, fingerprint]: [Map<string, Node>, string] = [node.next, fingerprintOf(answer)];
      attach = (added) => next.set(fingerprint, added);
      node = next.get(fingerprint);
    }
    attach(leaf);
    this.weight += nodeBytes + leaf.weight;
  }
}

function follow(root: Node | undefined, scope: TracedScope): Weighed<unknown> | undefined {
  let node = root;
  while (node && 'next' in node) node = node.next.get(fingerprintOf(scope.ask(node.question)));
  return node;
}
