import { sha256 } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import { canonicalJson, isJsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { Inventory } from '../inventory/inventory.ts';
import { describeTarget } from '../inventory/targets.ts';
import { Evaluator } from '../render/evaluator.ts';
import type { Memo } from '../render/memo.ts';
import { withSortedKeys } from '../render/piece.ts';
import { CompileError, errorFrom } from '../render/traced.ts';
import type { Output, Policy, Site, Wait } from '../site/site.ts';
import { formatSiteProblem } from '../site/site-files.ts';
import { quote } from '../site/wording.ts';
import { TemplateSet } from '../templates/template-set.ts';
import { finish } from './body.ts';
import type {
  CompiledOutput,
  CompiledPolicy,
  CompiledTask,
  CompileRequest,
  SiteSummary,
  TaskRequest,
  WaitsFor,
} from './compiler.ts';
import { type Draft, draftPolicy, type RenderedDraft } from './draft.ts';
import { type Fleet, type Member, SiteFleet } from './fleet.ts';
import { hostScope, outputScope, readsOf } from './host-scope.ts';
import { type DraftOf, Linker } from './linker.ts';
import type { Runaways } from './runaways.ts';
import { renderTask } from './task-body.ts';
import { summariseTasks } from './task-summary.ts';

/** What a compiler is busy with, so that the one to blame is known if it never comes back. */
export type Work = Pick<CompileRequest, 'site' | 'host'> & { name: string };

/** What all sites of one compiler share. */
export interface CompilerState {
  saltKey: string | Uint8Array;
  fleet: Fleet;
  memo: Memo;
  runaways: Runaways;
  counts: { rendered: number; reused: number };
  onWork(work: Work | undefined): void;
}

function waitsOf(waits: Wait[]): WaitsFor[] {
  return waits.map(({ policy, hosts }) => ({ policy, hosts: { ...hosts }, label: describeTarget(hosts) }));
}

function failed({ name }: Policy, message: string, reads = readsOf([])): CompiledPolicy {
  return { policy: name, reads, outcome: 'error', message: message.slice(0, limits.messageChars) };
}

/** Whatever else is thrown, as for a fact that nests deeper than the stack, must also fail only this policy. */
function describeError(error: unknown, { place }: Pick<Policy, 'place'>, noun = 'policy'): string {
  if (error instanceof CompileError) return error.message;
  return formatSiteProblem({ ...place, message: `This ${noun} could not be rendered: ${messageOf(error)}.` });
}

/** One revision, ready to be compiled for any host. */
export class LoadedSite {
  readonly inventory: Inventory;
  readonly fleet: SiteFleet;
  readonly evaluator: Evaluator;
  private readonly templates: TemplateSet;
  private readonly linker: Linker;

  constructor(
    private readonly key: string,
    readonly namespace: string,
    readonly site: Site,
    private readonly state: CompilerState,
  ) {
    this.inventory = new Inventory(site);
    this.fleet = new SiteFleet(state.fleet, namespace, this.inventory, site);
    this.templates = new TemplateSet(site.templates, site.level);
    this.evaluator = new Evaluator(this.templates, state.memo);
    this.linker = new Linker(site);
  }

  summary(): SiteSummary {
    const [policies, rollout] = [[...this.site.policies.values()], this.site.rollout];
    return {
      policies: policies.map(({ name, waitsFor }) => ({ name, waitsFor: waitsOf(waitsFor) })),
      ...(this.site.tasks.size > 0 && { tasks: summariseTasks(this.site) }),
      ...(rollout ? { rollout } : {}),
      resources: policies.reduce((sum, { resources }) => sum + resources.length, 0),
    };
  }

  memberNamed(name: string, renamedTo?: string): Member | undefined {
    const host = this.state.fleet.hosts.get(name);
    if (host && renamedTo) return this.fleet.memberOf({ ...host, name: renamedTo, namespaces: [this.namespace] });
    return host && this.fleet.memberOf(host);
  }

  compile(request: CompileRequest): CompiledPolicy[] {
    const { only, host } = request;
    const policies = [...this.site.policies.values()].filter(({ name }) => only?.includes(name) ?? true);
    // An empty list would take every policy off the host.
    if (!this.state.fleet.hosts.has(host))
      return policies.map((each) => failed(each, `The facts of ${host} are not known.`));
    const draftOf = this.drafter(request);
    return policies.flatMap((policy) => {
      const draft = draftOf(policy);
      return draft === undefined ? [] : 'result' in draft ? draft.result : this.finished(draft, draftOf, host);
    });
  }

  compileTask(request: TaskRequest): CompiledTask {
    const { memo, runaways, saltKey, onWork } = this.state;
    const [task, member] = [this.site.tasks.get(request.task), this.memberNamed(request.host)];
    if (!task) return { error: `There is no task ${quote(request.task)}.` };
    if (!member) return { error: `The facts of ${request.host} are not known.` };
    // The parameters may be what runs away, and then other runs of the task must not be barred.
    const name = `task ${task.name} (${sha256(canonicalJson(request.params)).slice(0, 8)})`;
    const work = { site: this.key, name, host: member.name };
    const [conflict] = member.conflicts;
    const refusal = conflict ? formatSiteProblem(conflict) : runaways.verdict(work.site, work.name, work.host);
    if (refusal !== undefined) return { error: refusal.slice(0, limits.messageChars) };
    const { site, namespace, evaluator } = this;
    onWork(work);
    try {
      const host = hostScope(member, request, this.fleet);
      return renderTask({ site, namespace, saltKey, evaluator, memo }, task, request.params, host);
    } catch (error) {
      const message = describeError(error, task, 'task').slice(0, limits.messageChars);
      if (error instanceof CompileError && error.runaway) runaways.add({ ...work, message });
      return { error: message };
    } finally {
      onWork(undefined);
    }
  }

  /** Drafts each policy for the request's host when it is first asked for. */
  drafter(request: CompileRequest): DraftOf {
    const member = this.memberNamed(request.host, request.renamedTo);
    const drafts = new Map<Policy, Draft>();
    return (policy) => {
      if (!member || !this.inventory.matches(policy.target, member)) return undefined;
      const draft = drafts.get(policy) ?? this.draft(policy, member, request);
      drafts.set(policy, draft);
      return draft;
    };
  }

  outputs(draining?: readonly string[]): CompiledOutput[] {
    return [...this.site.outputs.values()].map((output) => ({
      name: output.name,
      waitsFor: waitsOf(output.waitsFor),
      ...this.valueOf(output, draining),
    }));
  }

  private draft(policy: Policy, member: Member, request: CompileRequest): Draft {
    const { memo, runaways, counts, onWork } = this.state;
    const work = { site: this.key, name: policy.name, host: member.name };
    const [conflict] = member.conflicts;
    const refusal = conflict ? formatSiteProblem(conflict) : runaways.verdict(work.site, work.name, work.host);
    if (refusal !== undefined) return { result: failed(policy, refusal) };
    const view = request.views?.byPolicy.get(policy.name) ?? request.views?.others;
    const before = counts.rendered;
    onWork(work);
    try {
      const draft = memo.recall(policy, hostScope(member, request, this.fleet, view), (recorder) => {
        counts.rendered++;
        return draftPolicy(this, memo, policy, recorder);
      });
      if (counts.rendered === before) counts.reused++;
      else if ('result' in draft && draft.runaway && draft.result.outcome === 'error') {
        runaways.add({ ...work, message: draft.result.message });
      }
      return draft;
    } catch (error) {
      return { result: failed(policy, describeError(error, policy)) };
    } finally {
      onWork(undefined);
    }
  }

  private finished(draft: RenderedDraft, draftOf: DraftOf, host: string): CompiledPolicy {
    try {
      const links = this.linker.link(draft, draftOf);
      const { key } = links;
      const { site, namespace, state } = this;
      const known = draft.finished.get(key);
      if (known) return known;
      // The bodies of a batch can fill the heap, though no template did.
      state.onWork({ site: this.key, name: draft.policy.name, host });
      const result = finish({ site, namespace, saltKey: state.saltKey }, draft, links);
      if (draft.finished.size < limits.linkedVariants) draft.finished.set(key, result);
      return result;
    } catch (error) {
      return failed(draft.policy, describeError(error, draft.policy), draft.reads);
    } finally {
      this.state.onWork(undefined);
    }
  }

  private valueOf(
    { name, value: templated, place }: Output,
    draining?: readonly string[],
  ): Pick<CompiledOutput, 'value' | 'error'> {
    const work = { site: this.key, name: `output ${name}`, host: '' };
    const refusal = this.state.runaways.verdict(work.site, work.name, work.host);
    if (refusal !== undefined) return { error: refusal };
    const data = this.site.data?.value;
    this.state.onWork(work);
    try {
      const { value = null, failure } = this.evaluator.value(
        templated,
        outputScope(isJsonObject(data) ? data : {}, this.fleet, draining),
      );
      return failure ? { error: errorFrom(failure, place).message } : { value: withSortedKeys(value) };
    } catch (error) {
      return { error: messageOf(error) };
    } finally {
      this.state.onWork(undefined);
    }
  }
}
