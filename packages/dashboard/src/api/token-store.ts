import { Observable } from '../observable.ts';

export interface SignIn {
  token?: string;
  /** Why the last token was dropped. */
  refusal?: string;
}

type TabMessage = { type: 'ask' } | { type: 'offer'; token: string } | { type: 'sign-out' };

const storageKey = 'trueup-token';

/**
 * Keeps the token for as long as a tab is open. It is not in a cookie, which other sites could make the browser
 * send, nor in localStorage, which outlasts the tab. A new tab asks the open ones, so that a shared link just works.
 */
export class TokenStore {
  readonly state = new Observable<SignIn>({ token: sessionStorage.getItem(storageKey) ?? undefined });
  readonly #tabs = new BroadcastChannel(storageKey);

  constructor() {
    this.#takeFromAddress();
    addEventListener('hashchange', () => this.#takeFromAddress());
    this.#tabs.onmessage = ({ data }: MessageEvent<TabMessage>) => this.#hear(data);
    if (!this.state.value.token) this.#tell({ type: 'ask' });
  }

  keep(token: string): void {
    // Other characters in a header would make fetch throw, which looks like a server that is down.
    if (!/^[!-~]+$/.test(token)) return void this.drop('That is not an API token.');
    sessionStorage.setItem(storageKey, token);
    this.state.set({ token });
  }

  drop(refusal?: string): void {
    sessionStorage.removeItem(storageKey);
    this.state.set({ refusal });
  }

  signOutEverywhere(): void {
    this.#tell({ type: 'sign-out' });
    this.drop();
  }

  #takeFromAddress(): void {
    const token = new URLSearchParams(location.hash.slice(1)).get('token');
    if (token === null) return;
    history.replaceState(null, '', `${location.origin}${location.pathname}${location.search}`);
    this.keep(token);
  }

  #hear(message: TabMessage): void {
    const { token } = this.state.value;
    if (message.type === 'sign-out') this.drop();
    else if (message.type === 'ask' && token) this.#tell({ type: 'offer', token });
    else if (message.type === 'offer' && !token) this.keep(message.token);
  }

  #tell(message: TabMessage): void {
    this.#tabs.postMessage(message);
  }
}
