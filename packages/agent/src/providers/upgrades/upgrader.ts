import type { Command } from '../../host/process/command.ts';
import type { AvailableUpdates, InstalledVersions } from '../../host/updates/available-updates.ts';
import type { PackageManager } from '../packages/package-manager.ts';
import type { ProviderContext } from '../provider.ts';

/** Without `from` the package is new. Without `to`, that version of it goes. */
export interface VersionChange {
  name: string;
  from?: string;
  to?: string;
  /** Of `to`, in a simulation. */
  architecture?: string;
  /** For a removal: the package that takes its place. */
  replacedBy?: string;
}

export interface UpgradeRequest {
  installed: InstalledVersions;
  /** Packages that stay as they are, installed or not. */
  keep: string[];
  /** Set if only security updates are wanted: the packages that have one. */
  security?: string[];
}

export interface Simulation {
  changes: VersionChange[];
  /** Packages that an earlier transaction left half installed, and that this one finishes. */
  unfinished: string[];
}

/** What apt and dnf each do for an upgrade. */
export interface Upgrader {
  manager: PackageManager;
  installed(context: ProviderContext): Promise<InstalledVersions>;
  /** Fetches the package lists, and throws unless it got them all. It may leave out what is no security update. */
  refresh(
    securityOnly: boolean,
    context: ProviderContext,
  ): Promise<AvailableUpdates & { installed: InstalledVersions }>;
  /** It changes nothing. */
  simulate(request: UpgradeRequest, context: ProviderContext): Promise<Simulation>;
  /** The command that makes the simulated changes. */
  transaction(
    request: UpgradeRequest,
    changes: VersionChange[],
    context: ProviderContext,
  ): Promise<Omit<Command, 'timeoutMs'> & { locked?: RegExp }>;
  /** The ways in which a `package` resource may write this version. */
  formsOf(version: string): string[];
  /** Negative if `a` is the older version. */
  compare(a: string, b: string): number;
}
