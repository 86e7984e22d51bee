import type { Server } from 'node:tls';
import type { Clock } from '@trueup/shared/clock';
import { createServerCertificate, type KeyedCertificate } from './certificates.ts';
import { type OutsideTls, readOutsideTls, type TlsFlags } from './outside-tls.ts';

interface Issuer {
  authority: { current: KeyedCertificate };
  trust(): { ca: string };
}

const renewAfterMs = 30 * 86_400_000;

/** The certificate that a server shows: the operator's, or one that it makes and renews. Connections outlast a change. */
export class ServerTls {
  outside: OutsideTls;
  #serving: { server: Pick<Server, 'setSecureContext'>; issuer: Issuer } | undefined;
  #made: { pair: KeyedCertificate; issuer: string; at: number } | undefined;
  #shown: KeyedCertificate | undefined;
  #published: { ca: string; write(ca: string): void } | undefined;

  constructor(
    private readonly flags: TlsFlags,
    private readonly clock: Pick<Clock, 'now'>,
    private readonly names: string[],
  ) {
    this.outside = readOutsideTls(flags, clock.now());
  }

  serve(server: Pick<Server, 'setSecureContext'>, issuer: Issuer): Promise<void> {
    this.#serving = { server, issuer };
    return this.update();
  }

  /** `write` gets the authorities that clients should trust, now and whenever they change. */
  publishTo(write: (ca: string) => void): void {
    this.#published = { ca: this.#serving?.issuer.trust().ca ?? '', write };
    write(this.#published.ca);
  }

  async reload(): Promise<void> {
    this.outside = readOutsideTls(this.flags, this.clock.now());
    await this.update();
  }

  async update(): Promise<void> {
    if (!this.#serving) return;
    const { server, issuer } = this.#serving;
    const pair = this.flags.plainHttp
      ? undefined
      : (this.outside.own ?? (await this.#madeBy(issuer.authority.current)));
    if (pair && pair !== this.#shown) server.setSecureContext({ cert: pair.certificate, key: pair.privateKey });
    this.#shown = pair;
    const { ca } = issuer.trust();
    if (!this.#published || this.#published.ca === ca) return;
    this.#published.write(ca);
    this.#published.ca = ca;
  }

  /** The same one, until it is old, the clock has been set back, or another authority is in use. */
  async #madeBy(authority: KeyedCertificate): Promise<KeyedCertificate> {
    const now = this.clock.now();
    const made = this.#made;
    if (made?.issuer === authority.certificate && now >= made.at && now - made.at < renewAfterMs) return made.pair;
    const pair = await createServerCertificate(authority, this.names, now);
    this.#made = { pair, issuer: authority.certificate, at: now };
    return pair;
  }
}
