// The tables `drains` and `drain_readers` are indexes. They repeat what the hosts' records say, and `HostEdit` keeps them in step.
import type { HostStatus } from '@trueup/shared/api/hosts';
import { groupBy } from '@trueup/shared/group-by';
import { type Expression, sql } from 'kysely';
import { isDraining } from '../../model/drain.ts';
import type { HostHead } from '../../model/host.ts';
import { selectInChunks } from '../chunks.ts';
import { insertNew, oneOf } from '../rows.ts';
import type { Database, Tables } from '../tables.ts';
import type { Write } from '../write.ts';

export function drainRowOf({ name, drain }: HostHead): Tables['drains'] | undefined {
  if (!drain) return undefined;
  return { host: name, draining: Number(isDraining(drain)), complete: Number(drain.isComplete), ticket: drain.ticket };
}

export function readerRowsOf({ name, desired }: HostHead, { state, holds }: HostStatus): Tables['drain_readers'][] {
  if (!desired.drainReads) return [];
  return [...groupBy(desired.drainReads, ({ namespace }) => namespace)].map(([namespace, reads]) => ({
    host: name,
    namespace,
    of_fleet: Number(reads.some(({ of }) => of === 'fleet')),
    settled: Number(state === 'converged' && holds.length === 0),
    ticket: Math.max(...reads.map(({ ticket }) => ticket)),
  }));
}

const hasRowIn = (table: keyof Tables) =>
  sql`exists (select 1 from ${sql.id(table)} as other where other.host = departed_drains.host)`;

/**
 * These hosts' names, with those that they had before a rename and that no other host has taken. A view of staged inputs has
 * a name until a round takes it out, so a drain must go by all of them. `hosts` is a query with the column `host`.
 */
const withFormerNames = (hosts: Expression<unknown>) => sql<{ host: string }>`select host from (${hosts}) as present
  union select host from former_names where enrolment in (select enrolment from host_identities where host in (${hosts}))
    and not exists (select 1 from host_catalogs where host_catalogs.host = former_names.host)`;

const drainingHosts = sql`select host from drains where draining = 1`;

/**
 * Call it before these hosts are removed. If a name that a view still has stopped draining at once, the balancers would
 * send traffic to a machine that is gone.
 */
export async function keepDrainsInViews(db: Database, hosts: readonly string[]): Promise<void> {
  const rows = await selectInChunks(hosts, async (some) => {
    const names = withFormerNames(sql`${drainingHosts} and ${oneOf('host', some)}`);
    const inViews = sql<{
      host: string;
    }>`select host from (${names}) as names where host in (select host from fleet_layers)`;
    return (await inViews.execute(db)).rows;
  });
  await insertNew(db, 'departed_drains', rows);
}

export const drainWrites = ({ db }: Write) => ({
  /** Of the names that no view has any more, or that a new host has taken. */
  async forgetDeparted(): Promise<void> {
    await sql`delete from departed_drains where ${hasRowIn('host_catalogs')} or not ${hasRowIn('fleet_layers')}`.execute(
      db,
    );
  },
});

export const drainReads = (db: Database) => {
  const readersOf = (host: string) =>
    db.selectFrom('drain_readers').where((eb) => eb.or([eb('of_fleet', '=', 1), eb('host', '=', host)]));

  return {
    /** In order: every name of the hosts that are draining, and of those that were when they left. */
    async draining(): Promise<string[]> {
      const { rows } = await sql<{ host: string }>`${withFormerNames(drainingHosts)}
        union select host from departed_drains where not ${hasRowIn('host_catalogs')} order by host`.execute(db);
      return rows.map(({ host }) => host);
    },

    /** Every name under which a reader may have this host. */
    async namesOf(host: string): Promise<string[]> {
      const { rows } = await withFormerNames(sql`select host from host_identities where host = ${host}`).execute(db);
      return rows.map((row) => row.host);
    },

    /** The changes that are not complete, oldest first. */
    open: (): Promise<{ host: string; ticket: number }[]> =>
      db.selectFrom('drains').select(['host', 'ticket']).where('complete', '=', 0).orderBy('ticket').execute(),

    /** The possible readers of an open change that may not have converged, in name order. */
    async unsettledReaders(): Promise<string[]> {
      const { rows } = await sql<{ host: string }>`select distinct host from drain_readers where settled = 0
        and (of_fleet = 1 or host in (select host from drains where complete = 0)) order by host`.execute(db);
      return rows.map(({ host }) => host);
    },

    /** Whether a policy that may read this host's `draining` has changed on any host, from this ticket on. */
    async hasChangedReader(host: string, ticket: number): Promise<boolean> {
      return (await readersOf(host).select('host').where('ticket', '>=', ticket).limit(1).execute()).length > 0;
    },

    /** The namespaces with a policy that may read this host's `draining`, if they reach the host. */
    async readingNamespaces(host: string): Promise<string[]> {
      return (await readersOf(host).select('namespace').distinct().execute()).map(({ namespace }) => namespace);
    },
  };
};
