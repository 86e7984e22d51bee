import type { CommandResult } from '../../host/run-command.ts';
import type { ProviderContext } from '../provider.ts';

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
}

export interface PackageRequest {
  name: string;
  version?: string;
}

export type Verb = 'install' | 'remove' | 'purge';

export interface PackageManager {
  /** The tool, for messages. */
  tool: string;
  /** Files that change when a package does. Reading the database must not touch them. */
  databaseFiles: string[];
  read(names: string[], context: ProviderContext): Promise<Map<string, PackageState>>;
  transact(verb: Verb, requests: PackageRequest[], context: ProviderContext): Promise<CommandResult>;
  /** Tries to remove a cause of failure that lies with no package, such as stale lists. True if it may have. */
  recover(failed: CommandResult, context: ProviderContext): Promise<boolean>;
  /** The packages that a failed transaction names as its cause, each with the reason. */
  blame(failed: CommandResult, requests: PackageRequest[]): Map<string, string>;
  /** Whether any transaction would fail in this way, so that smaller ones aren't worth trying. */
  isStuck(failed: CommandResult): boolean;
  hold(held: boolean, names: string[], context: ProviderContext): Promise<unknown>;
}
