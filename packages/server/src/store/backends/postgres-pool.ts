import type { Cancel, Clock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Session } from './postgres-session.ts';
import type { Sessions } from './postgres-sessions.ts';

const idleMs = 60_000;

/** Lends out sessions. The pool of node-postgres knows one host, and has one timeout for connecting and for queueing. */
export class Pool {
  readonly #idle: { session: Session; since: number }[] = [];
  readonly #waiting = new Map<() => void, Cancel>();
  #lent = 0;

  constructor(
    private readonly sessions: Sessions,
    private readonly clock: Clock,
  ) {}

  async acquire(): Promise<Session> {
    this.sessions.throwIfSilent();
    if (this.#lent < limits.databaseConnections) this.#lent++;
    else await this.#waitForTurn();
    try {
      for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) if (idle.session.isOpen) return idle.session;
      return await this.sessions.open();
    } catch (error) {
      this.#passTurn();
      throw error;
    }
  }

  release(session: Session): void {
    const now = this.clock.elapsed();
    session.work = 'read';
    if (session.isOpen) this.#idle.push({ session, since: now });
    while (now - (this.#idle[0]?.since ?? now) > idleMs) void this.#idle.shift()?.session.end();
    this.#passTurn();
  }

  #waitForTurn(): Promise<void> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.#waiting.delete(resolve);
        reject(new TrueupError('unavailable', 'All connections to the database are busy. Try again shortly.'));
      };
      this.#waiting.set(resolve, this.clock.after(limits.databasePoolMs, giveUp));
    });
  }

  #passTurn(): void {
    for (const [resume, cancel] of this.#waiting) {
      this.#waiting.delete(resume);
      cancel();
      resume();
      return;
    }
    this.#lent--;
  }
}
