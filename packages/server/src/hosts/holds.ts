// Pausing and resuming a host. Each pause adds a hold to the host's catalog, and a resume takes some out.
import { sleep } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { type HoldChoice, isChosen } from '@trueup/shared/hold-choice';
import { limits } from '@trueup/shared/limits';
import type { Hold } from '@trueup/shared/protocol/catalog';
import { displacedBy, distinctFrom, holdId, withId } from '@trueup/shared/protocol/holds';
import { digestsOf, reissue } from '../catalogs/issue.ts';
import { awaitsHolds, endHolds } from '../model/holds.ts';
import { allHolds, type Host } from '../model/host.ts';
import type { Sites } from '../reconcile/sites.ts';
import { editHost, type HostAdminDeps, type HostRequest, requireCatalogs } from './host-admin.ts';
import { askAnother, limitedTo, mayChangeHold, sharedHostRefusal } from './shared-host.ts';

async function namespacesWith(
  sites: Pick<Sites, 'indexes'>,
  host: Host,
  resource: string,
  scope: string[] | undefined,
): Promise<string[]> {
  const policies = [...(await sites.indexes(digestsOf(host.desired))).values()].map(({ policy }) => policy);
  const owners = policies.filter(({ resources }) => resources.some(({ id }) => id === resource));
  const namespaces = [...new Set(owners.map(({ namespace }) => namespace))];
  if (namespaces.some((each) => scope?.includes(each) ?? true)) return namespaces;
  throw new TrueupError(
    'not-found',
    `${host.name} has no resource "${resource}". See "trueup hosts show ${host.name}".`,
  );
}

export async function pauseHost(
  deps: HostAdminDeps & { sites: Pick<Sites, 'indexes'> },
  request: HostRequest,
  wish: Hold,
): Promise<Host> {
  const { resource } = wish;
  const seen = await deps.store.hosts.get(request.name);
  request.check(seen);
  const namespaces =
    resource === undefined ? undefined : await namespacesWith(deps.sites, seen, resource, request.scope);
  const hold = { ...wish, namespaces };
  return editHost(deps, request, (host) => {
    requireCatalogs(host);
    if (!mayChangeHold(host, hold, request.scope)) {
      throw sharedHostRefusal(host, namespaces ? askAnother : 'Hold one of your resources with --resource.');
    }
    // Only the holds that the caller may end count against it, so one team's can't keep out another's.
    const own = host.desired.holds.filter((each) => mayChangeHold(host, each, request.scope));
    const displaced = displacedBy(own, hold, limits.holdsOnServer);
    const added = distinctFrom([...allHolds(host), ...(host.desired.endedHolds ?? [])], hold);
    reissue(host, deps.clock.id());
    endHolds(host, displaced ? [displaced] : []);
    host.desired.holds.push({ ...added, since: host.desired.version });
  });
}

export function resumeHost(deps: HostAdminDeps, request: HostRequest, choice: HoldChoice = {}): Promise<Host> {
  return editHost(deps, request, (host) => {
    const { desired, report } = limitedTo(host, request.scope);
    const chosen = (hold: Hold): boolean => isChosen(withId(hold), choice);
    const ending = desired.holds.filter(chosen);
    const setOnHost = report?.agent.holds.filter(chosen) ?? [];
    const found = new Set([...ending, ...setOnHost].map(holdId));
    const missing = choice.ids?.find((id) => !found.has(id));
    if (missing !== undefined) {
      const which = `hold ${JSON.stringify(missing)}${choice.resource ? ` on ${choice.resource}` : ''}`;
      const message = `${host.name} has no ${which}${choice.by ? ' of yours' : ''}. It may have ended. Nothing was changed.`;
      throw new TrueupError('not-found', message);
    }
    // The authors of a host's own holds are its users, whose names say nothing about tokens.
    if (setOnHost.length > 0 && (choice.ids || (ending.length === 0 && choice.by === undefined))) {
      throw new TrueupError(
        'held-on-host',
        `That hold was set on ${host.name} itself. Run "trueup-agent resume" there.`,
      );
    }
    if (!ending.every((hold) => mayChangeHold(host, hold, request.scope))) throw sharedHostRefusal(host, askAnother);
    if (ending.length === 0) return;
    reissue(host, deps.clock.id());
    endHolds(host, ending);
  });
}

/** Gives a connected host a moment to take a pause or a resume, so that the reply can say that it has. */
export async function afterDelivery({ store, clock, signal }: HostAdminDeps, edited: Host): Promise<Host> {
  const deadline = clock.elapsed() + limits.holdDeliveryMs;
  let host = edited;
  while (host.server !== null && !host.ahead && awaitsHolds(host) && clock.elapsed() < deadline && !signal.aborted) {
    await sleep(clock, 20);
    host = await store.hosts.get(host.name);
  }
  return host;
}
