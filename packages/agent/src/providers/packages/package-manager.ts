import type { VersionOrder } from '@trueup/shared/package-versions';
import type { CommandResult } from '../../host/process/command.ts';
import type { Failure, ProviderContext } from '../provider.ts';

export interface PackageState {
  /**
   * `broken`: a transaction stopped half way. `config-files`: it was removed, and its configuration is left.
   * `provided`: another package stands in for it. `virtual`: the same, and no real package has its name.
   */
  status: 'installed' | 'broken' | 'config-files' | 'provided' | 'virtual' | 'missing';
  /** For people: the tool's word for a broken package, or the package that stands in. */
  detail?: string;
  /** For each installed version, the ways to write it, the fullest first. */
  versions: string[][];
  held: boolean;
  /** A version counts as earlier only if it is so in each of these. Default: dpkg's order. */
  orders?: VersionOrder[];
}

export interface PackageRequest {
  name: string;
  version?: string;
}

export type Verb = 'install' | 'remove' | 'purge';

/** The names of the packages that a transaction takes away, and of those that it brings or gives another version. */
export interface Effects {
  removes: string[];
  installs: string[];
}

export interface DryRunOptions {
  /** The transactions that come first. A tool that can't take them into account names too many removals. */
  after: (PackageRequest & { verb: Verb })[];
  /** Some of the packages are held now, and will be released first. */
  hasHeld: boolean;
}

export interface PackageManager {
  /** The tool, for messages. */
  tool: string;
  /** Files that change when a package does. Reading the database must not touch them. */
  databaseFiles: string[];
  read(names: string[], context: ProviderContext): Promise<Map<string, PackageState>>;
  transact(verb: Verb, requests: PackageRequest[], context: ProviderContext): Promise<CommandResult>;
  /** What `transact` would do, by the package lists as they are. It changes nothing. */
  dryRun(
    verb: Verb,
    requests: PackageRequest[],
    options: DryRunOptions,
    context: ProviderContext,
  ): Promise<Effects | Failure>;
  /** Tries to remove a cause of failure that lies with no package, such as stale lists. True if it may have. */
  recover(failed: CommandResult, context: ProviderContext): Promise<boolean>;
  /** The packages that a failed transaction names as its cause, each with the reason. */
  blame(failed: CommandResult, requests: PackageRequest[]): Map<string, string>;
  /** Whether any transaction would fail in this way, so that smaller ones aren't worth trying. */
  isStuck(failed: CommandResult): boolean;
  hold(held: boolean, names: string[], context: ProviderContext): Promise<unknown>;
}
