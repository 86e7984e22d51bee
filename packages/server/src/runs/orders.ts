// What an order says. A command's body follows from its run. A task's is rendered for each host when its turn comes, and
// is stored as policies are, sealed if it has a secret, so that an order which is sent again is the same.

import { sha256 } from '@trueup/shared/digest';
import { exactDuration } from '@trueup/shared/duration';
import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { RunOrder } from '@trueup/shared/protocol/runs';
import { oneOffCommand } from '@trueup/shared/resources/built-in';
import type { Vault } from '../common/vault.ts';
import { eachFittingBatch } from '../compiler/batches.ts';
import { type CommandWork, isTask, type RunHostRow, type RunRecord } from '../model/run.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { advance, situationOf, type Watch } from './advance.ts';
import { finish, hindered, prepared } from './pace.ts';
import { RunEdit, type RunRepositories } from './run-edit.ts';
import type { TaskSource } from './task-source.ts';

export interface PrepareDeps {
  store: StoreOf<RunRepositories | 'rendered'>;
  tasks: TaskSource;
  lease: Watch;
  vault: Vault;
}

function commandBody({ namespace, timeoutMs }: RunRecord, { command, user, level }: CommandWork) {
  const resources = [oneOffCommand(command, exactDuration(timeoutMs), user)];
  const policy: RenderedPolicy = { namespace, name: 'command', enforce: true, level, blobs: [], resources };
  const body = JSON.stringify(policy);
  return { body, digest: sha256(body) };
}

/** The order of each of these rows, which have been handed over. */
export async function readOrders(
  store: Reads<'rendered'>,
  vault: Vault,
  handed: { run: RunRecord; row: RunHostRow }[],
): Promise<Map<RunHostRow, RunOrder>> {
  const bodies = await store.rendered.bodies(
    vault,
    handed.flatMap(({ row }) => row.digest ?? []),
  );
  const commands = new Map<RunRecord, ReturnType<typeof commandBody>>();
  const orders = new Map<RunHostRow, RunOrder>();
  for (const { run, row } of handed) {
    const { id, work, timeoutMs, expiresAt } = run;
    if (!isTask(work) && !commands.has(run)) commands.set(run, commandBody(run, work));
    const { body = bodies.get(row.digest ?? ''), digest = row.digest } = commands.get(run) ?? {};
    if (body === undefined || digest === undefined || !row.handover) continue;
    const task = isTask(work) ? work.task : undefined;
    orders.set(row, { run: id, task, body, digest, startBy: row.handover.startBy, expiresAt, timeoutMs });
  }
  return orders;
}

async function prepareSome({ store, tasks, lease, vault }: PrepareDeps, id: string, due: RunHostRow[]): Promise<void> {
  const known = await store.runs.find(id);
  if (!known || !isTask(known.work)) return;
  const names = new Map(due.map(({ enrolment, host }) => [enrolment, host]));
  const bodies = await tasks.render(known.namespace, known.work, [...names.values()]);
  const watchingSince = await lease.watchingSince();
  await store.write(async (tx) => {
    const run = await tx.runs.find(id);
    if (!run) return;
    const edit = new RunEdit(tx, run);
    const at = await situationOf(tx, run, { now: tx.now, watchingSince: lease.stillWatchingSince(watchingSince) });
    // What was rendered for a host that has been renamed since is rendered again.
    const rows = (await tx.runs.rowsOf(id, [...names.keys()])).filter(
      ({ phase, enrolment, host }) => phase === 'preparing' && host === names.get(enrolment),
    );
    const standings = await tx.runs.standings(rows.map(({ host }) => host));
    for (const row of rows) {
      const body = bodies.get(row.host) ?? { status: 'failed', message: 'The task could not be rendered for it.' };
      const next =
        hindered(row, standings.get(row.host), at) ??
        ('status' in body ? finish(row, body.status, body.message, tx.now) : prepared(row, body.digest, run, tx.now));
      edit.put(row, next);
    }
    const rendered = [...bodies.values()].flatMap((body) => ('status' in body ? [] : [[body.digest, body] as const]));
    await tx.rendered.add(vault, [...new Map(rendered).values()]);
    await advance(edit, at);
  });
}

/** A background task that renders tasks for the hosts whose turn has come. It says how soon it wants to run again. */
export async function prepareOrders(deps: PrepareDeps): Promise<number | undefined> {
  const ids = await deps.store.runs.runsPreparing();
  for (const id of ids) {
    const due = await deps.store.runs.preparing(id, limits.hostsPerBatch);
    await eachFittingBatch(due, (some) => prepareSome(deps, id, some));
  }
  return ids.length > 0 ? 0 : undefined;
}
