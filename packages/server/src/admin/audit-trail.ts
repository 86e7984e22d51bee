import type { Route } from '@trueup/shared/api/route';
import type { Clock } from '@trueup/shared/clock';
import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Log } from '@trueup/shared/log';
import type { FastifyRequest } from 'fastify';
import { plainAddress } from '../http/peer.ts';
import { timestamp } from '../model/timestamp.ts';
import type { AuditedWrite } from '../store/audit.ts';
import type { StoreOf } from '../store/store.ts';
import { StoreFault } from '../store/store-fault.ts';
import type { Caller } from '../store/tokens.ts';
import type { LateAudit } from './late-audit.ts';

interface AuditDeps {
  store: StoreOf<'audit'>;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

interface Problem {
  status: number;
  code: string;
}

/** Long texts are left out whole. Cut short, a token in one would no longer be recognised. */
function bounded(value: unknown): JsonObject[string] {
  const text = JSON.stringify(value);
  return text.length > limits.auditDetailChars ? `(${text.length} characters)` : (JSON.parse(text) as JsonObject);
}

/**
 * One request's entry in the audit. It is durable before the handler starts, and if it can't be stored the handler
 * doesn't start, so no change goes unrecorded. A read leaves none, unless its route asks for one. A backup
 * and pruning must work while the store can't be written, so their entries can be stored late.
 */
export class AuditTrail {
  readonly #deps: AuditDeps;
  readonly #write: AuditedWrite;
  #id: number | undefined;
  #isOpen: boolean;
  #isLate = false;
  readonly #mayBeLate: boolean;
  readonly #lateAudit: LateAudit;

  constructor(deps: AuditDeps, lateAudit: LateAudit, name: string, route: Route, request: FastifyRequest) {
    const params = request.params as Record<string, string | undefined>;
    this.#deps = deps;
    this.#lateAudit = lateAudit;
    this.#mayBeLate = route.duringFaults === 'audit-later';
    this.#isOpen = route.audited ?? !name.startsWith('GET ');
    this.#write = {
      address: plainAddress(request.ip),
      action: name.replace(/:(\w+)/g, (_all, key: string) => params[key] ?? ''),
      namespace: params.namespace,
      host: params.host,
      details: {},
      outcome: 'unknown',
    };
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  by({ name, id }: Caller): void {
    Object.assign(this.#write, { actor: name, tokenId: id });
  }

  /** Only a request that fits its route has its input recorded: of any other, nobody knows what it contains. */
  async begin(route: Route, { query, body }: FastifyRequest): Promise<void> {
    if (!this.#isOpen) return;
    const { details } = this.#write;
    if (Object.keys(query as object).length > 0) details.query = bounded(query);
    if (route.body && !route.secret) details.body = bounded(body);
    try {
      this.#id = await this.#deps.store.write((tx) => tx.audit.add(this.#write));
    } catch (error) {
      if (!(error instanceof StoreFault) || !this.#mayBeLate || this.#lateAudit.isFull) throw error;
      this.#isLate = true;
      details.requestedAt = timestamp(this.#deps.clock.now());
      // A backup sends the master key first, and the server may be killed before the request ends.
      this.#lateAudit.writeToLog(this.#write);
    }
  }

  /** For a route whose path names no namespace. The namespace's own tokens can then read the entry. */
  concerns(namespace: string): void {
    this.#write.namespace = namespace;
  }

  /** Says what the write has made. A problem after this is no refusal. */
  made(what: JsonObject): void {
    this.#write.details.made = what;
  }

  /** The first call counts. It never rejects: an entry that can't be completed stays `unknown`. */
  async end(problem?: Problem): Promise<void> {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    const [id, write] = [this.#id, this.#write];
    const hasStarted = id !== undefined || this.#isLate;
    const changedNothing = !hasStarted || (problem && problem.status < 500 && !write.details.made);
    write.outcome = problem ? (changedNothing ? 'refused' : 'failed') : 'succeeded';
    write.code = problem?.code;
    if (this.#isLate) return this.#lateAudit.add({ id, write });
    const { store, log, signal } = this.#deps;
    try {
      await store.write<unknown>((tx) => (id === undefined ? tx.audit.add(write) : tx.audit.complete(id, write)));
    } catch (err) {
      if (hasStarted && err instanceof StoreFault && !this.#lateAudit.isFull) this.#lateAudit.add({ id, write });
      else if (!signal.aborted)
        log.error({ err, entry: id }, 'The outcome of a request could not be stored in the audit.');
    }
  }
}
