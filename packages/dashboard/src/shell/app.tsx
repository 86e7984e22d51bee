import { sleep, systemClock } from '@trueup/shared/clock';
import { messageOf } from '@trueup/shared/errors';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Client } from '../api/client.ts';
import { openSession, type Session, SessionContext } from '../api/session.ts';
import type { TokenKeeper } from '../api/token-keeper.ts';
import type { Answer } from '../api/use-query.ts';
import { useObserved } from '../observable.ts';
import { Loaded } from '../parts/loaded.tsx';
import { CurrentView } from './current-view.tsx';
import { SignInForm } from './sign-in-form.tsx';
import { TopBar } from './top-bar.tsx';

const retryMs = 3000;

async function keepOpening(
  client: Client,
  signal: AbortSignal,
  show: (answer: Answer<Session>) => void,
): Promise<void> {
  while (!signal.aborted) {
    try {
      return show({ data: await openSession(client, signal) });
    } catch (error) {
      show({ error: `${messageOf(error)} Trying again.` });
      await sleep(systemClock, retryMs, signal);
    }
  }
}

function SignedIn({ token, keeper }: { token: string; keeper: TokenKeeper }): VNode {
  const [answer, setAnswer] = useState<Answer<Session>>({});
  useEffect(() => {
    const stop = new AbortController();
    // A late refusal of an earlier token must not drop the one that replaced it.
    const client = new Client(token, (reason) => stop.signal.aborted || keeper.drop(reason));
    void keepOpening(client, stop.signal, setAnswer);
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
      <TopBar onSignOut={() => keeper.signOutEverywhere()} />
      <CurrentView />
    </SessionContext.Provider>
  );
}

export function App({ keeper }: { keeper: TokenKeeper }): VNode {
  const { token, refusal } = useObserved(keeper.state);
  if (token === undefined) return <SignInForm refusal={refusal} onSubmit={(given) => keeper.keep(given)} />;
  return <SignedIn key={token} token={token} keeper={keeper} />;
}
