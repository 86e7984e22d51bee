import { sleep, systemClock } from '@trueup/shared/clock';
import { codeOf, messageOf } from '@trueup/shared/errors';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { QueryResult } from '../api/client.ts';
import { Client } from '../api/client.ts';
import { openSession, type Session, SessionContext } from '../api/session.ts';
import type { TokenStore } from '../api/token-store.ts';
import { Loaded } from '../components/loaded.tsx';
import { useObserved } from '../observable.ts';
import { CurrentView } from './current-view.tsx';
import { SignInForm } from './sign-in-form.tsx';
import { TopBar } from './top-bar.tsx';

const retryMs = 3000;

async function openWithRetries(
  client: Client,
  signal: AbortSignal,
  show: (answer: QueryResult<Session>) => void,
  refuse: (reason: string) => void,
): Promise<void> {
  while (!signal.aborted) {
    try {
      return show({ data: await openSession(client, signal) });
    } catch (error) {
      if (codeOf(error) === 'forbidden') return refuse(messageOf(error));
      show({ error: `${messageOf(error)} Trying again.` });
      await sleep(systemClock, retryMs, signal);
    }
  }
}

function SignedIn({ token, tokens }: { token: string; tokens: TokenStore }): VNode {
  const [answer, setAnswer] = useState<QueryResult<Session>>({});
  useEffect(() => {
    const stop = new AbortController();
    // A late refusal of an earlier token must not drop the one that replaced it.
    const refuse = (reason: string): unknown => stop.signal.aborted || tokens.drop(reason);
    void openWithRetries(new Client(token, refuse), stop.signal, setAnswer, refuse);
    return () => stop.abort();
  }, [token]);

  if (!answer.data) {
    return (
      <main class="alone">
        <Loaded answer={answer}>{() => null}</Loaded>
      </main>
    );
  }
  return (
    <SessionContext.Provider value={answer.data}>
      <TopBar onSignOut={() => tokens.signOutEverywhere()} />
      <CurrentView />
    </SessionContext.Provider>
  );
}

export function App({ tokens }: { tokens: TokenStore }): VNode {
  const { token, refusal } = useObserved(tokens.state);
  if (token === undefined) return <SignInForm refusal={refusal} onSubmit={(given) => tokens.keep(given)} />;
  return <SignedIn key={token} token={token} tokens={tokens} />;
}
