// A rule goes to firewalld where that is in use, and otherwise to a table of Trueup's own in nftables. Each back end
// remembers which rule it last set under each label, so that a changed rule replaces its earlier self.
import { TrueupError } from '@trueup/shared/errors';
import { findProgram } from '../../host/process/command.ts';
import { followOutput } from '../../host/process/follow-output.ts';
import { differenceOf } from '../common/diff-lines.ts';
import { defineProvider, nothing, type ProviderContext } from '../provider.ts';
import { isRunning, showUnits } from '../services/unit-status.ts';
import { firewalld } from './firewalld.ts';
import { nftables, nftablesFiles } from './nftables.ts';
import type { ObservedRule, RuleSpec } from './rule.ts';

const backEnds = { nftables, firewalld };
const rulesChanged = 'ruleset';

async function backEndInUse(context: ProviderContext): Promise<ObservedRule['backEnd']> {
  const [unit] = findProgram('firewall-cmd') ? await showUnits(context, ['firewalld.service']) : [];
  if (!unit) return 'nftables';
  if (isRunning(unit) || unit.ActiveState === 'activating') return 'firewalld';
  if (unit.UnitFileState !== 'enabled' || context.planned('unit:firewalld.service')) return 'nftables';
  // Rules in nftables would be a second firewall as soon as firewalld is back.
  throw new TrueupError(
    'firewalld-stopped',
    'firewalld is enabled but not running. Start it, or disable it to use nftables.',
  );
}

export const firewallProvider = defineProvider<RuleSpec, ObservedRule>({
  kind: 'state',
  type: 'firewall',
  tools: [{ programs: ['nft', 'firewall-cmd'], packages: 'nftables or firewalld' }],
  needsRealMachine: true,
  observe: async (resources, context) => backEnds[await backEndInUse(context)].observe(resources, context),
  diff: ({ spec }, { current, changes, removes }) =>
    differenceOf(spec.state === 'absent' ? 'delete' : current ? 'update' : 'create', changes, removes),
  apply(work, context) {
    const resources = work.map(({ resource }) => resource);
    return backEnds[work[0]?.observed.backEnd ?? 'nftables'].apply(resources, context);
  },
  lock: () => 'firewall',
  needs: () => ['package:nftables', 'package:firewalld', 'unit:firewalld.service'],
  watches: () => [{ event: rulesChanged }],
  watchesFound: ({ backEnd }) =>
    backEnd === 'nftables'
      ? nftablesFiles.map((path) => ({ path }))
      : [{ path: '/etc/firewalld/zones', depth: 'entries' }],
  events(report, { clock }) {
    const onGap = (): void => report(rulesChanged);
    // Docker and fail2ban change their own tables all the time.
    const onLine = (line: string): unknown => / inet (trueup|firewalld)( |$)/.test(line) && onGap();
    return followOutput(clock, { program: 'nft', args: ['monitor'], onLine, onGap });
  },
  async inverse({ spec }, { current, toRemove }) {
    // An absent rule that Trueup never set took away entries that were there before. Only those come back.
    return current ?? (spec.state === 'absent' ? { ...spec, state: 'present', only: toRemove } : { state: 'absent' });
  },
  provides: nothing,
});
