import type { Retention } from '@trueup/server/retention/retention';
import { parseDuration } from '@trueup/shared/duration';
import type { Command } from 'commander';
import { duration, positiveNumber } from '../../command-line/options.ts';

export interface RetentionFlags {
  keepEvents?: string;
  keepOperations?: string;
  keepAudit?: string;
  keepPlans?: string;
  keepHistory?: number;
}

export function addRetentionOptions(command: Command): void {
  command
    .option('--keep-events <duration>', 'How long events are kept. Default: 30d.', duration)
    .option('--keep-operations <duration>', 'How long operations are kept. Default: 90d.', duration)
    .option('--keep-audit <duration>', 'How long audit entries are kept. Default: 400d.', duration)
    .option('--keep-plans <duration>', 'How long plans are kept. Default: 7d.', duration)
    .option('--keep-history <count>', 'Applies and rollbacks kept in each namespace. Default: 100.', positiveNumber);
}

export function retentionIn(flags: RetentionFlags): Partial<Retention> {
  const ms = (text: string | undefined): number | undefined => (text === undefined ? undefined : parseDuration(text));
  return {
    eventsMs: ms(flags.keepEvents),
    operationsMs: ms(flags.keepOperations),
    auditMs: ms(flags.keepAudit),
    plansMs: ms(flags.keepPlans),
    history: flags.keepHistory,
  };
}
