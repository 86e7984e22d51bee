import { groupBy } from '@trueup/shared/group-by';
import { canonicalJson } from '@trueup/shared/json';
import { checkSize, Expansion } from '../render/expansion.ts';
import type { Memo, Recorder, Weighed } from '../render/memo.ts';
import { type Piece, pieceOf, type ResourceOptions, union } from '../render/piece.ts';
import type { RenderContext } from '../render/render-resource.ts';
import { CompileError, partOf, type TracedScope } from '../render/traced.ts';
import { describeOrderCycle, findOrderCycle } from '../site/order-cycle.ts';
import type { Policy, ResourceDeclaration } from '../site/site.ts';
import { formatPlace } from '../site/site-files.ts';
import { printable } from '../site/wording.ts';
import { describeFailure, nameQuestion, type Question } from '../templates/scope.ts';
import type { CompiledPolicy } from './compiler.ts';
import { readsOf } from './host-scope.ts';

/** A policy rendered on its own. What its references reach in the host's other policies is left to the `Linker`. */
export interface RenderedDraft {
  policy: Policy;
  reads: CompiledPolicy['reads'];
  unmet: string[];
  pieces: Piece[];
  omitted: ResourceDeclaration[];
  /** Every id and tag. */
  names: ReadonlySet<string>;
  /** The references that aren't ids of its own, each with a resource that makes it. */
  outward: ReadonlyMap<string, Piece>;
  /** The execs with `remember`. */
  storeWriters: Piece[];
  /** Its results, by how it was linked. */
  finished: Map<string, CompiledPolicy>;
}

/** A policy that is absent or has failed, so that linking has nothing to add. */
export interface FinalDraft {
  result: CompiledPolicy;
  runaway?: boolean;
}

export type Draft = RenderedDraft | FinalDraft;

type Expanded = Pick<Expansion, 'pieces' | 'omitted' | 'bytes'>;

/** No var has this in its name. It takes a question past a policy's vars, which a module doesn't see. */
const pastVars = '^';
const pieceBytes = 100;
const exactReads = 64;

/** Asks `scope` for names as they are outside the policy. */
function outsideOf(scope: TracedScope): TracedScope {
  return { ask: (each) => scope.ask(each.kind === 'name' ? nameQuestion(pastVars + each.name, each.path) : each) };
}

/** The memo repeats each read for every host. So very many reads below one key of the data become one read of that key. */
function withCoarseReads(host: TracedScope): TracedScope {
  const paths = new Map<string, Set<string>>();
  return {
    ask(question) {
      if (question.kind !== 'name' || question.name !== 'data' || question.path.length < 2) return host.ask(question);
      const [top = '', ...rest] = question.path;
      const below = paths.get(top) ?? new Set();
      paths.set(top, below);
      if (below.size >= exactReads) return partOf(host.ask(nameQuestion('data', [top])), rest);
      below.add(question.key);
      return host.ask(question);
    },
  };
}

function policyScope({ evaluator }: RenderContext, policy: Policy, host: TracedScope): TracedScope {
  const withVars = evaluator.withVars(host, policy.vars);
  return {
    ask: (each: Question) =>
      each.kind === 'name' && each.name.startsWith(pastVars)
        ? host.ask(nameQuestion(each.name.slice(pastVars.length), each.path))
        : withVars.ask(each),
  };
}

export function draftPolicy(context: RenderContext, memo: Memo, policy: Policy, host: Recorder): Weighed<Draft> {
  const scope = policyScope(context, policy, withCoarseReads(host));
  const unmet: string[] = [];
  try {
    const when = context.evaluator.conditions(policy.when, scope);
    if (when.value === false) {
      return { result: { result: { policy: policy.name, reads: readsOf(host.trace), outcome: 'absent' } }, weight: 0 };
    }
    if (!when.failure) unmet.push(...unmetRequirements(context, policy, scope));
    const revert = policy.onRemove === 'revert';
    const options = { after: [], notify: [], tags: [], sensitive: false, revert, waiting: when.failure };
    const { pieces, omitted, bytes } = expandAll(context, memo, policy, scope, options);
    refuseUnenforceable(context, pieces);
    const draft = { policy, reads: readsOf(host.trace), unmet, omitted, ...assembled(pieces), finished: new Map() };
    return { result: draft, weight: bytes + pieces.length * pieceBytes };
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    const { message, runaway } = error;
    const failed = { outcome: 'error' as const, message, ...(unmet.length > 0 ? { unmet } : {}) };
    return {
      result: { result: { policy: policy.name, reads: readsOf(host.trace), ...failed }, runaway },
      weight: message.length,
    };
  }
}

/** Validation has judged what is written out. This is for what templates come to. */
function refuseUnenforceable({ site }: RenderContext, pieces: Piece[]): void {
  for (const { id, type, spec, place, waiting } of pieces) {
    const problem = waiting ? undefined : site.types.get(type)?.policyProblems?.(spec)[0];
    if (problem !== undefined) throw new CompileError(place, `${printable(id)} ${problem}`);
  }
}

function unmetRequirements({ evaluator }: RenderContext, policy: Policy, scope: TracedScope): string[] {
  const unmet: string[] = [];
  for (const condition of policy.requires) {
    const requires = `It requires ${printable(condition.source)}`;
    try {
      const { value, failure } = evaluator.condition(condition, scope);
      if (value === false) unmet.push(`${requires}, which is false.`);
      if (failure?.kind === 'pending') unmet.push(`${requires}. ${describeFailure(failure)}`);
    } catch (error) {
      // One that is false may be the guard of this one.
      if (unmet.length === 0) throw error;
    }
  }
  return unmet;
}

function expandAll(
  context: RenderContext,
  memo: Memo,
  policy: Policy,
  scope: TracedScope,
  options: ResourceOptions,
): { pieces: Piece[]; omitted: ResourceDeclaration[]; bytes: number } {
  const expand = (declaration: ResourceDeclaration, inner: TracedScope): Weighed<Expanded> => {
    const expansion = new Expansion(context, outsideOf(inner));
    expansion.add(declaration, inner, options);
    const { pieces, omitted, bytes } = expansion;
    return { result: { pieces, omitted, bytes }, weight: 2 * bytes + 3 * pieces.length * pieceBytes };
  };
  const all = { pieces: [] as Piece[], omitted: [] as ResourceDeclaration[], bytes: 0 };
  for (const declaration of policy.resources) {
    // Only `waiting` makes the options differ between hosts.
    const { pieces, omitted, bytes } = options.waiting
      ? expand(declaration, scope).result
      : memo.recall(declaration, scope, (recorder) => expand(declaration, recorder));
    for (const piece of pieces) all.pieces.push(piece);
    if (omitted.size > 0) all.omitted.push(...omitted);
    all.bytes += bytes;
    checkSize(all.pieces.length, all.bytes, declaration.place);
  }
  return all;
}

/** Resources with one id are one resource, with the edges and tags of all. */
function merged([first, ...others]: [Piece, ...Piece[]]): Piece {
  const all = [first, ...others];
  const waiting = all.find((piece) => piece.waiting)?.waiting;
  const spec = canonicalJson(first.spec);
  const other = waiting ? undefined : others.find((piece) => canonicalJson(piece.spec) !== spec);
  if (other) {
    const where =
      first.place === other.place ? 'for two items or module instances' : `here and at ${formatPlace(first.place)}`;
    throw new CompileError(other.place, `${printable(first.id)} is defined twice, with different fields: ${where}.`);
  }
  const joined = (key: 'after' | 'notify' | 'tags'): string[] => [...new Set(all.flatMap((piece) => piece[key]))];
  const [sensitive, revert] = [all.some((piece) => piece.sensitive), all.some((piece) => piece.revert)];
  return pieceOf({
    ...first,
    after: joined('after'),
    notify: joined('notify'),
    tags: joined('tags'),
    sensitive,
    revert,
    waiting,
  });
}

function assembled(all: Piece[]): Pick<RenderedDraft, 'pieces' | 'names' | 'outward' | 'storeWriters'> {
  const byId = groupBy(all, ({ id }) => id);
  const pieces =
    byId.size === all.length ? all : [...byId.values()].map((same) => (same.length > 1 ? merged(same) : same[0]));
  const [names, outward] = [new Set<string>(), new Map<string, Piece>()];
  let hasEdges = false;
  for (const piece of pieces) {
    for (const name of piece.names) names.add(name);
    for (const name of union(piece.after, piece.notify)) {
      hasEdges = true;
      if (!byId.has(name)) outward.set(name, piece);
    }
  }
  const cycle = hasEdges ? findOrderCycle(pieces) : [];
  if (cycle[0]) throw new CompileError(cycle[0].place, describeOrderCycle(cycle.map(({ id }) => id)));
  return { pieces, names, outward, storeWriters: pieces.filter(({ storeWrite }) => storeWrite) };
}
