import { localTime } from '@trueup/shared/api/wording';
import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { linkTo, useAddress, useParam } from '../address.ts';
import { useSession } from '../api/session.ts';
import { useQuery } from '../api/use-query.ts';
import { Notice } from '../components/notice.tsx';
import { Mark } from '../components/status.tsx';
import { useObserved } from '../observable.ts';
import { ThemeChoice } from './theme.tsx';

/** Each section's name, and the first parts of the addresses that belong to it. It opens at the first of them. */
const sections: [name: string, ...roots: [string, ...string[]]][] = [
  ['Fleet', '', 'hosts'],
  ['Drift', 'drift'],
  ['Blocked', 'blocked'],
  ['Revisions', 'revisions', 'rollouts', 'plans'],
  ['Runs', 'runs', 'tasks'],
  ['Outputs', 'outputs'],
  ['Events', 'events'],
  ['Audit', 'audit'],
  ['API', 'reference'],
];

const faultsEveryMs = 30_000;

function focusSearch(event: KeyboardEvent): void {
  const typing = event.target instanceof Element && event.target.matches('input, select, dialog *');
  const search = document.querySelector<HTMLInputElement>('input[type=search]');
  if (event.key !== '/' || event.ctrlKey || event.metaKey || typing || !search) return;
  event.preventDefault();
  search.focus();
}

function Sections(): VNode {
  const current = useAddress().pathname.split('/')[1] ?? '';
  const namespace = useParam('namespace');
  const isRunner = useSession().caller.role === 'runner';
  const offered = sections.filter(([name]) => !isRunner || name === 'Runs');
  return (
    <nav aria-label="Sections">
      {offered.map(([name, ...roots]) => (
        <a
          href={linkTo([roots[0]], ['revisions', 'outputs'].includes(roots[0]) ? { namespace } : {})}
          aria-current={roots.includes(current) ? 'page' : undefined}
        >
          {name}
        </a>
      ))}
    </nav>
  );
}

/** A server that can't write its store can't store an event about that, so it is asked. */
function ServerFaults(): VNode {
  const { data } = useQuery([], (client) => client.call('GET /health'), { everyMs: () => faultsEveryMs });
  return (
    <>
      {data?.faults.map(({ cause, advice }) => (
        <div class="lost">
          <Notice status="failed">
            <strong>The server has a fault.</strong> {cause} {advice}
          </Notice>
        </div>
      ))}
    </>
  );
}

export function TopBar({ onSignOut }: { onSignOut: () => void }): VNode {
  const { caller, live } = useSession();
  const lostSince = useObserved(live.lostSince);
  useEffect(() => {
    document.addEventListener('keydown', focusSearch);
    return () => document.removeEventListener('keydown', focusSearch);
  }, []);
  return (
    <>
      <button type="button" class="skip" onClick={() => document.querySelector('main')?.focus()}>
        Skip to content
      </button>
      <header class="top-bar">
        <a class="brand" href="/">
          Trueup
        </a>
        <Sections />
        <div class="account">
          {caller.role !== 'runner' && (
            <span class="status" role="status">
              <Mark of={lostSince === undefined ? 'converged' : 'failed'} />
              {lostSince === undefined ? 'Live' : 'Not live'}
            </span>
          )}
          <span class="caller muted">
            {caller.name === caller.role ? caller.name : `${caller.name} · ${caller.role}`}
          </span>
          <ThemeChoice />
          <button type="button" class="quiet" onClick={onSignOut}>
            Sign out
          </button>
        </div>
      </header>
      <ServerFaults />
      {lostSince !== undefined && (
        <div class="lost">
          <Notice status="failed">
            <strong>Lost the server.</strong> What you see is from {localTime(new Date(lostSince).toISOString())}. Hosts
            keep enforcing what they hold. Trying again…
          </Notice>
        </div>
      )}
    </>
  );
}
