// This provider only says whether a reboot is called for. The engine carries it out (`engine/run/reboots.ts`), since a
// reboot takes a turn, waits for all other work, and ends in another process.
import { parseDuration } from '@trueup/shared/duration';
import type { RebootSpec } from '@trueup/shared/resources/reboot';
import { type RebootRequired, readRebootRequired } from '../../host/reboot-required.ts';
import { systemd } from '../common/tools.ts';
import { defineProvider, Failure, nothing, type Provider, type ProviderContext } from '../provider.ts';

const described = 'Reboot the host.';

export function createRebootProvider(ask: (context: ProviderContext) => Promise<RebootRequired>): Provider {
  // The system is asked only where its answer matters.
  return defineProvider<RebootSpec, RebootRequired | undefined>({
    kind: 'command',
    type: 'reboot',
    tools: [systemd],
    needsRealMachine: true,
    observe: (resources, context, notified = []) =>
      Promise.all(
        resources.map(({ spec }, at) =>
          spec.only_if_required && (notified[at] || !spec.on_notify) ? ask(context) : undefined,
        ),
      ),
    diff({ spec }, required, notified) {
      if ((spec.on_notify && !notified) || required?.status === 'no') return undefined;
      if (required?.status === 'unknown') {
        return new Failure(`Can't tell whether a reboot is required. ${required.reason}`);
      }
      return { action: 'run', diff: required ? `${described} ${required.reason}` : described };
    },
    describe: () => described,
    apply: async (work) => work.map(() => new Failure('Only the engine can reboot the host.')),
    reboots: ({ spec }) => ({
      timeoutMs: parseDuration(spec.timeout ?? '15m'),
      onlyIfNotified: spec.on_notify ?? false,
      onlyIfRequired: spec.only_if_required ?? false,
    }),
    isGuarded: ({ spec }, notified) => spec.only_if_required === true && (notified || !spec.on_notify),
    runsSiteCode: () => false,
    once: () => undefined,
    isIdempotent: () => false,
    invocation: () => ({ text: described, setting: '' }),
    needs: nothing,
    provides: nothing,
    watches: ({ spec }) => (spec.only_if_required && !spec.on_notify ? [{ path: '/run/reboot-required' }] : []),
    lock: () => undefined,
  });
}

export const rebootProvider = createRebootProvider(readRebootRequired);
