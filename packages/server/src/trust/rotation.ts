// The CA is replaced in three steps, so that no host is cut off. `publish` adds the next CA, which hosts then learn to
// trust and get their credentials from. `switch` makes it sign the servers' certificates. `retire` drops the old one.
// The last two are refused while any host is behind.

import type { AuthorityStatus, RotationStage } from '@trueup/shared/api/rotation';
import type { Clock } from '@trueup/shared/clock';
import { sha256 } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import { type Precondition, Refusal } from '../common/refusal.ts';
import type { Vault } from '../common/vault.ts';
import type { Host } from '../model/host.ts';
import { authorityId, isBehind, type KeyPolicy, needsNewKey } from '../model/key-rotation.ts';
import { chunks } from '../store/chunks.ts';
import type { StoredAuthority } from '../store/settings.ts';
import type { Reads, StoreOf } from '../store/store.ts';
import { type Authority, newStoredAuthority } from './authority.ts';
import type { OutsideTls } from './outside-tls.ts';

const namedHosts = 10;

export interface RotationDeps {
  store: StoreOf<'settings' | 'hosts' | 'joinTokens'>;
  clock: Clock;
  vault: Vault;
  authority: Authority;
  outside(): OutsideTls;
  keyPolicy(): KeyPolicy;
  /** Brings this server's authorities, and its certificate, up to the store. */
  updateTrust(): Promise<void>;
}

/** Hosts learn of it with their next heartbeat or hello. Without a request, it is for every host. */
export function requestNewKeys(
  store: StoreOf<'hosts'>,
  request?: { name: string; check(host: Host): void },
): Promise<void> {
  return store.write(async (tx) => {
    if (request) request.check(await tx.hosts.get(request.name));
    const names = request ? [request.name] : await tx.hosts.names();
    await tx.hosts.editEach(names, (host) => Object.assign(host, { rekey: true } satisfies Partial<Host>));
  });
}

function stageOf([inUse, other]: { isNext?: boolean }[]): RotationStage {
  if (!other) return 'steady';
  return inUse?.isNext ? 'switched' : 'published';
}

export const authorityTag = (certificates: { certificate: string }[]): string =>
  sha256(certificates.map(({ certificate }) => certificate).join()).slice(0, 16);

async function survey(
  store: Reads<'hosts'>,
  policy: KeyPolicy,
): Promise<Pick<AuthorityStatus, 'hosts' | 'behind' | 'keysDue'>> {
  const names = await store.hosts.names();
  const found = { hosts: names.length, behind: [] as AuthorityStatus['behind'], keysDue: 0 };
  for (const some of chunks(names)) {
    const hosts = await store.hosts.heads(some);
    for (const host of some.flatMap((name) => hosts.get(name) ?? [])) {
      if (isBehind(host, policy)) found.behind.push({ name: host.name, connected: host.server !== null });
      if (needsNewKey(host, policy)) found.keysDue++;
    }
  }
  return found;
}

export async function describeAuthority(deps: RotationDeps, warnings: string[] = []): Promise<AuthorityStatus> {
  const { authority, store } = deps;
  await authority.refresh();
  const authorities = authority.all.map(({ fingerprint, parsed }) => ({
    fingerprint,
    expiresAt: new Date(parsed.validTo).toISOString(),
    inUse: fingerprint === authority.current.fingerprint,
  }));
  return { stage: stageOf(authority.byUse), authorities, ...(await survey(store, deps.keyPolicy())), warnings };
}

/** The stages in which each step can be taken. */
const steps = {
  publish: ['steady'],
  switch: ['published'],
  retire: ['switched'],
  undo: ['published', 'switched'],
} satisfies Record<string, RotationStage[]>;
export type RotationStep = keyof typeof steps;

const nextSteps: Record<RotationStage, string> = {
  steady: 'No rotation is under way. Start one with "trueup ca publish".',
  published: 'The next CA is published. Go on with "trueup ca switch".',
  switched: 'The servers have switched. Go on with "trueup ca retire".',
};

function after(step: RotationStep, stored: StoredAuthority[], next: StoredAuthority | undefined): StoredAuthority[] {
  if (next) return [...stored, { ...next, isNext: true }];
  const keepsBoth = step === 'switch' || (step === 'undo' && stageOf(stored) === 'switched');
  return keepsBoth ? stored.toReversed() : stored.slice(0, 1).map((each) => ({ ...each, isNext: undefined }));
}

function strandedMessage(behind: AuthorityStatus['behind']): string {
  const named = behind.slice(0, namedHosts).map(({ name, connected }) => (connected ? name : `${name} (offline)`));
  const more = behind.length > namedHosts ? ` and ${behind.length - namedHosts} more` : '';
  return `These hosts have not taken the next CA, and may have to enrol again: ${named.join(', ')}${more}.`;
}

async function adviceAfter(deps: RotationDeps, step: RotationStep): Promise<string[]> {
  if (step === 'retire')
    return ['Take a new backup: hosts no longer trust a server that is restored from an older one.'];
  if (step === 'undo' || deps.outside().anchor !== undefined) return [];
  if (step === 'publish') {
    return [
      'A stored login takes the next CA when it is next used. Use each before the switch, or log in again after it.',
    ];
  }
  const tokens = await deps.store.joinTokens.unexpired(deps.clock.now());
  return tokens.length > 0 ? ['The join tokens that were made before now name the old CA, and no longer work.'] : [];
}

/** Hosts are judged in the same write as the step, so none can fall behind in between. */
export async function rotateAuthority(
  deps: RotationDeps,
  step: RotationStep,
  { force = false, precondition }: { force?: boolean; precondition: Precondition },
): Promise<AuthorityStatus> {
  const next = step === 'publish' ? await newStoredAuthority(deps.vault, deps.clock.now()) : undefined;
  const warnings = await deps.store.write(async (tx) => {
    const stored = (await tx.settings.get('authorities')) ?? [];
    precondition(authorityTag(stored));
    const stage = stageOf(stored);
    if (!(steps[step] as RotationStage[]).includes(stage)) throw new TrueupError('wrong-stage', nextSteps[stage]);
    const [incoming = ''] = fingerprintsIn(stored.find(({ isNext }) => isNext)?.certificate ?? '');
    const policy = { ...deps.keyPolicy(), authority: authorityId(incoming) };
    const { behind } = step === 'switch' || step === 'retire' ? await survey(tx, policy) : { behind: [] };
    if (behind.length > 0 && !force) {
      throw new Refusal('hosts-behind', `${strandedMessage(behind)} Wait for them, remove them, or pass --force.`, {
        behind,
      });
    }
    await tx.settings.set('authorities', after(step, stored, next));
    tx.hint({ type: 'authorities' });
    return behind.length > 0 ? [strandedMessage(behind)] : [];
  });
  await deps.updateTrust();
  return describeAuthority(deps, [...warnings, ...(await adviceAfter(deps, step))]);
}
