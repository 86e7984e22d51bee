import type { WebhookTopic } from '@trueup/shared/api/operating';

/** The types of event under each topic that a webhook can ask for. */
export const eventTypes: Record<WebhookTopic, string[]> = {
  failure: [
    ...['operation.failed', 'compile.failed', 'policy.reverted', 'rollout.failed', 'schedule.failed'],
    ...['host.clone', 'host.ahead', 'host.refusal', 'host.reboot-overdue'],
  ],
  drift: ['drift.found', 'drift.repaired'],
  run: ['run.started', 'run.ended', 'schedule.skipped', 'schedule.failed'],
  rollout: [
    ...['revision.applied', 'rollout.step', 'rollout.paused', 'rollout.resumed', 'rollout.promoted'],
    ...['rollout.completed', 'rollout.aborted', 'rollout.failed', 'rollout.rolled-back'],
  ],
};
