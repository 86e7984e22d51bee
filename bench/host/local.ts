// `trueup local` beside CFEngine, Puppet and Ansible, each as a whole process.
import { inTemporaryFolder, isInstalled, timed } from '../programs.ts';
import { median, ms, type Row, type Settings, thousands } from '../row.ts';
import { cfengine, peers, puppet, type Tool, trueupLocal } from './tools.ts';
import { checkFiles, tamperWith, workloadUnder } from './workload.ts';

export interface LocalSettings extends Settings {
  files?: number[];
  /** Names of peers. */
  without?: string[];
}

const phases = { first: 'first run', idle: 'nothing to do', repair: '1% to repair' };
type Phase = keyof typeof phases;
type Times = Record<Phase, number>;

const goals: { files: number; phases: Phase[]; peer: Tool; factor: number }[] = [
  { files: 1000, phases: ['idle', 'repair'], peer: cfengine, factor: 1 },
  { files: 10_000, phases: ['idle', 'repair'], peer: cfengine, factor: 4 },
  { files: 10_000, phases: ['first'], peer: cfengine, factor: 1 },
  { files: 10_000, phases: ['first'], peer: puppet, factor: 10 },
];

/** So that no tool waits for a name server. An ordinary user needs a user namespace for it. */
const offline = process.geteuid?.() === 0 ? ['unshare', '--net'] : ['unshare', '--net', '--map-current-user'];

function throughPhases(tool: Tool, count: number): Promise<Times> {
  return inTemporaryFolder(async (folder) => {
    const work = workloadUnder(`${folder}/managed`, count);
    const argv = [...offline, ...tool.prepare(`${folder}/home`, work)];
    const run = async (): Promise<number> => {
      // A tool that flushes must not pay for what another left unwritten.
      await timed(['sync', '--file-system', folder]);
      const result = await timed(argv);
      checkFiles(work.files, tool.name);
      return result.ms;
    };
    const first = await run();
    const idle = await run();
    for (const file of work.files.filter((_, index) => index % 100 === 0)) tamperWith(file);
    return { first, idle, repair: await run() };
  });
}

/** The tools take turns, so that a change in the machine's load meets them alike. */
async function measure(tools: Tool[], count: number, runs: number): Promise<Map<Tool, Times[]>> {
  const samples = new Map(tools.map((tool): [Tool, Times[]] => [tool, []]));
  for (let run = 0; run < runs; run++) {
    for (const [tool, times] of samples) if (run === 0 || !tool.runsOnce) times.push(await throughPhases(tool, count));
  }
  return samples;
}

function rowFor(count: number, phase: Phase, samples: Map<Tool, Times[]>): Row {
  const timeOf = (tool: Tool): number => median(samples.get(tool)?.map((times) => times[phase]) ?? []);
  const own = timeOf(trueupLocal);
  const judged = goals
    .filter((goal) => goal.files === count && goal.phases.includes(phase) && samples.has(goal.peer))
    .map(({ peer, factor }) => ({ peer, factor, lead: timeOf(peer) / own }));
  const worded = judged.map(
    ({ peer, factor, lead }) => `${factor > 1 ? `${factor} times ` : ''}ahead of ${peer.name} (${lead.toFixed(1)})`,
  );
  return {
    name: `${thousands(count)} files: ${phases[phase]}`,
    figure: ms(own),
    beside: peers.flatMap((peer) => (samples.has(peer) ? `${peer.name} ${ms(timeOf(peer))}` : [])).join(', '),
    ...(judged.length > 0 && { goal: worded.join(', '), met: judged.every(({ factor, lead }) => lead >= factor) }),
  };
}

export async function benchmarkLocal({ runs, quick, files, without = [] }: LocalSettings): Promise<Row[]> {
  const wanted = peers.filter(({ name }) => !without.some((each) => each.toLowerCase() === name.toLowerCase()));
  const installed = wanted.filter(({ program }) => isInstalled(program));
  const rows: Row[] = [];
  for (const count of files ?? (quick ? [20] : [20, 1000, 10_000])) {
    const able = installed.filter(({ mostFiles = count }) => count <= mostFiles);
    const samples = await measure([trueupLocal, ...able], count, runs);
    rows.push(...(Object.keys(phases) as Phase[]).map((phase) => rowFor(count, phase, samples)));
  }
  for (const { name, program } of wanted.filter((peer) => !installed.includes(peer))) {
    rows.push({ name: `${name} is not installed`, figure: '', beside: `there is no ${program}` });
  }
  return rows;
}
