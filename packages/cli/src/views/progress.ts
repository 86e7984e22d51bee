import type { Progress } from '@trueup/shared/api/changes';
import { rolloutTitle } from '@trueup/shared/api/rollout-wording';
import type { OpenRollout } from '@trueup/shared/api/rollouts';
import { bold, green, hanging, paragraphs, red, section, type Text, yellow } from '../terminal/text.ts';
import { count, nameSome } from '../terminal/wording.ts';
import { openSection, stillOpen, waitInBrief } from './open-rollouts.ts';
import { runningSection } from './running-commands.ts';
import { describeCounts, stateText } from './states.ts';

/** The rollout that a waiting command waits for. */
export function rolloutAtWork({ open = [] }: Progress): OpenRollout | undefined {
  return open.find(({ kind, state, waits }) => state === 'running' && (kind === 'apply' || waits.for !== 'hosts'));
}

const doings = { apply: 'Rolling out', 'catch-up': 'Catching up', inputs: 'Staging inputs' };

/** The terminal cuts it at its width, so what matters most comes first. */
export function progressLine(progress: Progress): string {
  const { hosts, states, rollout } = progress;
  const open = rolloutAtWork(progress);
  if (open) {
    const step = open.step === 0 ? '' : ` (${open.canaryStep ? 'canary' : `step ${open.step}`})`;
    const who = open.waiting.length > 0 ? `. Waiting: ${nameSome(open.waiting, open.hosts.waiting)}` : '';
    return `${doings[open.kind]}${step}: ${describeCounts(open.hosts)}${waitInBrief(open.waits)}${who}`;
  }
  // A server of release 0.1.0 lists no open rollouts.
  if (rollout?.state === 'running' && rollout.step > 0) {
    const step = rollout.step === 1 ? 'canary' : `step ${rollout.step}`;
    return `Rolling out (${step}): ${describeCounts(rollout.hosts)}${rollout.reason ? `. ${rollout.reason}` : ''}`;
  }
  const { converged = 0, ...others } = states;
  const rest = describeCounts(others);
  return `Waiting: ${converged} of ${count(hosts, 'host')} converged${rest ? `, ${rest}` : ''}`;
}

const endings: Record<string, string> = {
  paused: 'The rollout is paused',
  aborted: 'The rollout was aborted',
  failed: 'The rollout failed',
  'rolled-back': 'The rollout was rolled back',
};

/** Its counts are of all hosts that it is meant for, where `states` has only those that it has reached. */
function unfinished(rollout: NonNullable<Progress['rollout']>, { succeeded, states }: Progress): Text {
  const { revision, hosts, waits } = rollout;
  const reached = states.failed ? ` ${count(states.failed, 'host has', 'hosts have')} failed.` : '';
  const counts = describeCounts(hosts) || 'it changes no host';
  if (waits?.for !== 'promotion') return yellow(`Revision ${revision} is not rolled out yet: ${counts}.${reached}`);
  return (succeeded ? green : red)(`Revision ${revision} waits to be promoted: ${counts}.${reached}`);
}

function verdict(progress: Progress): Text[] {
  const { hosts, states, rollout, settled, succeeded, recorded, open = [] } = progress;
  const ending = rollout && endings[rollout.state];
  const counts = `${count(hosts, 'host')}: ${describeCounts(states)}.`;
  if (ending) {
    const back = rollout.state === 'rolled-back' && hosts > 0 ? [`Back at revision ${rollout.from}. ${counts}`] : [];
    const resume = rollout.state === 'paused' && !rollout.waits ? ' ("trueup rollout resume" goes on)' : '';
    return [...hanging(red(`${ending}${resume}${rollout.reason ? ': ' : '.'}`), rollout.reason ?? ''), ...back];
  }
  if (rollout?.state === 'running') return [unfinished(rollout, progress)];
  const isDone = (states.converged ?? 0) === hosts;
  const more = recorded ? ' A later change has taken over: see "trueup history".' : stillOpen(open);
  if (isDone && succeeded && more === '')
    return [hosts === 0 ? 'No host is affected.' : green(`${count(hosts, 'host')} converged.`)];
  const summary = (hosts === 0 ? 'No host is affected.' : counts) + more;
  if (succeeded) return [summary];
  const stopped = settled ? open.filter(({ hasFailed }) => hasFailed) : [];
  return [
    red(summary),
    ...stopped.flatMap((each) => hanging(red(`${rolloutTitle(each)} has stopped: `), each.waits.message)),
  ];
}

/** How an apply or a rollback ended, or how far it is. */
export function outcomeLines(progress: Progress): Text[] {
  const unconverged = progress.unconverged.flatMap(({ name, state, connected, message }) =>
    hanging(
      [
        bold(name),
        '  ',
        stateText(state),
        connected || message?.includes('offline') ? '' : ', offline',
        message ? '  ' : '',
      ],
      message ?? '',
    ),
  );
  const kept = progress.kept.flatMap(({ host, resource, message }) =>
    hanging([bold(host), `  ${resource}  `], message),
  );
  return paragraphs(
    section('Not converged', unconverged),
    section('Could not be undone', kept),
    runningSection(progress.running),
    openSection(progress.open),
    verdict(progress),
  );
}
