import type { Progress } from '@trueup/shared/api/changes';
import { bold, green, hanging, paragraphs, red, section, type Text } from '../terminal/text.ts';
import { count } from '../terminal/wording.ts';
import { runningSection } from './running-commands.ts';
import { describeCounts, stateText } from './states.ts';

export function progressLine({ hosts, states, rollout }: Progress): string {
  if (rollout?.state === 'running' && rollout.step > 0) {
    const step = rollout.step === 1 ? 'canary' : `step ${rollout.step}`;
    return `Rolling out (${step}): ${describeCounts(rollout.hosts)}${rollout.reason ? `. ${rollout.reason}` : ''}`;
  }
  const { converged = 0, ...others } = states;
  const rest = describeCounts(others);
  return `Waiting: ${converged} of ${count(hosts, 'host')} converged${rest ? `, ${rest}` : ''}`;
}

const endings: Record<string, string> = {
  paused: 'The rollout is paused ("trueup rollout resume" goes on)',
  aborted: 'The rollout was aborted',
  failed: 'The rollout failed',
  'rolled-back': 'The rollout was rolled back',
};

function verdict({ hosts, states, rollout, succeeded }: Progress): Text[] {
  const ending = rollout && endings[rollout.state];
  const counts = `${count(hosts, 'host')}: ${describeCounts(states)}.`;
  if (ending) {
    const back = rollout.state === 'rolled-back' && hosts > 0 ? [`Back at revision ${rollout.from}. ${counts}`] : [];
    return [...hanging(red(`${ending}${rollout.reason ? ': ' : '.'}`), rollout.reason ?? ''), ...back];
  }
  if (hosts === 0) return ['No host is affected.'];
  if (states.converged === hosts) return [green(`${count(hosts, 'host')} converged.`)];
  return [succeeded ? counts : red(counts)];
}

/** How an apply or a rollback ended. */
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
    verdict(progress),
  );
}
