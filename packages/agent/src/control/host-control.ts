import type { Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { type HoldChoice, isChosen } from '@trueup/shared/hold-choice';
import { limits } from '@trueup/shared/limits';
import type { Hold, RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { displacedBy, distinctFrom, type IdentifiedHold, withId } from '@trueup/shared/protocol/holds';
import type { AgentReport, Operation, PolicyReport, RunningCommand } from '@trueup/shared/protocol/report';
import { productVersion } from '@trueup/shared/version';
import pLimit from 'p-limit';
import type { Enforcer } from '../engine/enforcer.ts';
import { type ProxyStatus, proxyStatus } from '../host/host-proxy.ts';
import type { LinkStatus } from '../link/link.ts';
import type { Problems } from '../link/problems.ts';

export type ControlRequest =
  | { command: 'status' | 'check' }
  | { command: 'pause'; forMs: number; reason: string; by: string; resource?: string | undefined }
  | ({ command: 'resume' } & HoldChoice);

export type HostStatus = LinkStatus & {
  name: string;
  version: string;
  running: boolean;
  catalogVersion: number;
  appliedVersion: number;
  policies: PolicyReport[];
  /** Set on this host. */
  holds: IdentifiedHold[];
  serverHolds: IdentifiedHold[];
  problems: AgentReport['problems'];
  /** `since` is on this host's clock. An older agent leaves it out. */
  commands?: RunningCommand[];
  /** The running agent's process. An older agent leaves it out, and `types` too. */
  pid?: number | undefined;
  /** The resource types that the catalog uses. */
  types?: string[];
  proxy?: ProxyStatus | undefined;
  /** The proxy that carries the link, if one does. */
  through?: string | undefined;
  /** What a `check` did. */
  operations?: Operation[];
};

export interface HostControlOptions {
  name: string;
  enforcer: Enforcer;
  clock: Clock;
  /** Absent when a command has opened the journal by itself. */
  running?: { name(): string; linkStatus(): LinkStatus & Pick<HostStatus, 'through'>; problems: Problems };
}

/** What the commands on a host can ask of its agent. Each is answered with the status that follows it. */
export class HostControl {
  readonly #checks = new Set<() => void>();
  readonly #inTurn = pLimit(1);

  constructor(private readonly options: HostControlOptions) {
    options.enforcer.onChange(() => {
      for (const collect of this.#checks) collect();
    });
  }

  async answer(request: ControlRequest): Promise<HostStatus> {
    switch (request.command) {
      case 'status':
        return this.#status();
      case 'check': {
        const operations = await this.#check();
        return { ...this.#status(), operations };
      }
      case 'pause': {
        const { forMs, reason, by, resource } = request;
        if (resource !== undefined) this.#checkManaged(resource);
        const hold = { resource, reason, by, until: this.options.clock.now() + forMs };
        return this.#changeHolds((holds) => {
          const displaced = displacedBy(holds, hold, limits.holdsOnHost);
          return [...holds.filter((other) => other !== displaced), distinctFrom(holds, hold)];
        });
      }
      case 'resume':
        return this.#changeHolds((holds) => holds.filter((hold) => !isChosen(withId(hold), request)));
      default:
        throw new TrueupError('unknown-command', 'The running agent is too old for this command.');
    }
  }

  #status(): HostStatus {
    const { name, enforcer, running } = this.options;
    const report = running?.problems.addedTo(enforcer.agentReport()) ?? enforcer.agentReport();
    return {
      name: running?.name() ?? name,
      version: productVersion,
      running: running !== undefined,
      ...(running?.linkStatus() ?? { connected: false }),
      proxy: proxyStatus(),
      catalogVersion: report.catalog?.version ?? 0,
      appliedVersion: report.appliedVersion,
      policies: enforcer.policyReports(),
      holds: report.holds.map(withId),
      serverHolds: enforcer.serverHolds(),
      problems: report.problems,
      commands: enforcer.runningCommands(),
      pid: running && process.pid,
      types: [...new Set(this.#resources().map(({ type }) => type))].sort(),
    };
  }

  #resources(): RenderedPolicy['resources'] {
    const { enforcer } = this.options;
    return enforcer.policyReports().flatMap(({ digest }) => enforcer.policy(digest)?.resources ?? []);
  }

  /** Operations are collected as they finish, because an acknowledged one leaves the journal. */
  async #check(): Promise<Operation[]> {
    const { enforcer } = this.options;
    const waiting = (): Operation[] => enforcer.unacknowledged(Number.MAX_SAFE_INTEGER);
    const earlier = new Set(waiting().map(({ id }) => id));
    const done = new Map<string, Operation>();
    const collect = (): void => {
      for (const operation of waiting()) if (!earlier.has(operation.id)) done.set(operation.id, operation);
    };
    this.#checks.add(collect);
    await enforcer.checkNow().finally(() => this.#checks.delete(collect));
    collect();
    // What a command remembers may be a secret.
    return [...done.values()].map(({ remember: _remember, ...operation }) => operation);
  }

  /** A misspelt id would pause nothing, and the operator would find that out too late. */
  #checkManaged(resource: string): void {
    if (this.#resources().some(({ id }) => id === resource)) return;
    throw new TrueupError(
      'unknown-resource',
      `This host's catalog has no resource ${JSON.stringify(resource)}. An id looks like file:/etc/motd.`,
    );
  }

  #changeHolds(change: (holds: Hold[]) => Hold[]): Promise<HostStatus> {
    return this.#inTurn(async () => {
      const { enforcer } = this.options;
      await enforcer.setHolds(change(enforcer.agentReport().holds));
      return this.#status();
    });
  }
}
