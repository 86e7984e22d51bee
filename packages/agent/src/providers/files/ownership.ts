import type { Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import { type Accounts, lookUpAccounts } from '../../host/accounts/accounts.ts';
import { type Attributes, permissionsOf } from '../../host/files/attributes.ts';
import { changeLine } from '../common/diff-lines.ts';
import { isExpected } from '../common/edges.ts';
import type { ProviderContext } from '../provider.ts';

export interface AttributeSpec {
  mode?: string;
  owner?: string;
  group?: string;
}

export interface AttributeState {
  wanted: Attributes;
  /** Lines such as `mode: 0600 -> 0644`. Empty when all is as declared. */
  changes: string[];
}

/** Stands for an account that an earlier step of a preview would make. It equals no real one. */
const plannedId = -2;

const unmanaged: AttributeState = { wanted: {}, changes: [] };

const formatMode = (stats: { mode: number }): string => permissionsOf(stats).toString(8).padStart(4, '0');

export function specOf(stats: Stats): Required<AttributeSpec> {
  return { mode: formatMode(stats), owner: String(stats.uid), group: String(stats.gid) };
}

export function missingAccount(kind: 'user' | 'group', name: string): TrueupError {
  return new TrueupError('no-account', `There is no ${kind} "${name}". Declare it with a ${kind} resource.`);
}

/** Compares the declared mode, owner and group of a batch's paths with what they have. */
export class Ownership {
  private constructor(
    private readonly accounts: Accounts,
    private readonly context: ProviderContext,
  ) {}

  static async of(resources: { spec: AttributeSpec }[], context: ProviderContext): Promise<Ownership> {
    const users = resources.map(({ spec }) => spec.owner);
    const groups = resources.map(({ spec }) => spec.group);
    return new Ownership(await lookUpAccounts(context, { users, groups }), context);
  }

  compare({ mode, owner, group }: AttributeSpec, stats: Stats | undefined): AttributeState {
    if (mode === undefined && owner === undefined && group === undefined) return unmanaged;
    const wanted: Attributes = {
      mode: mode === undefined ? undefined : Number.parseInt(mode, 8),
      uid: owner === undefined ? undefined : (this.accounts.uid(owner) ?? this.#planned('user', owner)),
      gid: group === undefined ? undefined : (this.accounts.gid(group) ?? this.#planned('group', group)),
    };
    const changes: string[] = [];
    if (mode !== undefined && wanted.mode !== (stats && permissionsOf(stats))) {
      changes.push(changeLine('mode', stats && formatMode(stats), mode));
    }
    if (owner !== undefined && wanted.uid !== stats?.uid) {
      changes.push(changeLine('owner', stats && this.accounts.userName(stats.uid), owner));
    }
    if (group !== undefined && wanted.gid !== stats?.gid) {
      changes.push(changeLine('group', stats && this.accounts.groupName(stats.gid), group));
    }
    return { wanted, changes };
  }

  #planned(kind: 'user' | 'group', name: string): number {
    // A new user usually brings a group of the same name.
    if (isExpected(this.context, `${kind}:${name}`) || this.context.planned(`user:${name}`)) return plannedId;
    throw missingAccount(kind, name);
  }
}
