import type { Resource } from '@trueup/shared/protocol/catalog';
import type { AptRepositorySpec } from '@trueup/shared/resources/apt-repository';
import { repositoryPaths } from '@trueup/shared/resources/system-names';
import { putTexts, readText } from '../../host/files/whole-files.ts';
import { mapPaced } from '../../host/paced.ts';
import { findProgram } from '../../host/process/command.ts';
import { asFailure } from '../common/batch.ts';
import { differenceOf } from '../common/diff-lines.ts';
import { toolOutput } from '../common/run-tool.ts';
import { textDiff } from '../common/text-diff.ts';
import { defineProvider, Failure, nothing, type ProviderContext, type Work } from '../provider.ts';
import { unattended } from './apt.ts';

/** The text of the repository's two files, where they exist. */
interface RepositoryFiles {
  sources?: string;
  key?: string;
}

const keyringOf = ({ key }: AptRepositorySpec): string | undefined => (key?.startsWith('/') ? key : undefined);

/** As sources.list(5) describes the deb822 style. */
function repositoryFiles(name: string, spec: AptRepositorySpec): RepositoryFiles {
  if (spec.state === 'absent') return {};
  if (spec.text !== undefined) return { sources: spec.text, key: keyringOf(spec) ? undefined : spec.key };
  const key = spec.key === undefined || keyringOf(spec) ? undefined : `${spec.key.trim()}\n`;
  const stanza = {
    Types: 'deb',
    URIs: spec.uris?.join(' '),
    Suites: spec.suites?.join(' '),
    Components: spec.components?.join(' '),
    Architectures: spec.architectures?.join(' '),
    'Signed-By': key ? repositoryPaths(name).key : spec.key,
    Trusted: spec.trusted ? 'yes' : undefined,
  };
  const lines = Object.entries(stanza).flatMap(([field, value]) => (value ? [`${field}: ${value}\n`] : []));
  return { sources: `# Managed by Trueup.\n${lines.join('')}`, key };
}

type Repository = Resource<AptRepositorySpec>;

/** A keyring that the spec names by its path is someone else's file, also if it lies where an armoured key would go. */
const ownsKeyFile = ({ name, spec }: Repository): boolean => keyringOf(spec) !== repositoryPaths(name).key;

async function read(repository: Repository, context: ProviderContext): Promise<RepositoryFiles> {
  const { sources, key } = repositoryPaths(repository.name);
  return {
    sources: await readText(context, sources),
    key: ownsKeyFile(repository) ? await readText(context, key) : undefined,
  };
}

function put(repository: Repository, files: RepositoryFiles, context: ProviderContext): Promise<void> {
  const { sources, key } = repositoryPaths(repository.name);
  const keyFile = ownsKeyFile(repository) && { [key]: files.key };
  return putTexts(context, { ...keyFile, [sources]: files.sources });
}

/** Fetches this source alone, so that another one which is down doesn't fail it. */
async function fetchLists(name: string, context: ProviderContext): Promise<void> {
  const settings = [
    `Dir::Etc::SourceList=${repositoryPaths(name).sources}`,
    'Dir::Etc::SourceParts=/dev/null',
    'APT::Get::List-Cleanup=false',
    'APT::Update::Error-Mode=any',
  ];
  // This reads all sources, and so finds one that names the same URI with another key.
  await toolOutput(context, ['apt-get', 'indextargets', '--no-release-info', '--format', '']);
  await toolOutput(context, ['apt-get', '--quiet', ...settings.flatMap((each) => ['-o', each]), 'update'], unattended);
}

async function change(job: Work<AptRepositorySpec, RepositoryFiles>, context: ProviderContext): Promise<void> {
  const { name, spec } = job.resource;
  await put(job.resource, repositoryFiles(name, spec), context);
  if (spec.state === 'absent' || spec.text !== undefined) return;
  try {
    await fetchLists(name, context);
  } catch (error) {
    // A bad source fails every later run of apt, also those that don't need it.
    await put(job.resource, job.observed, context);
    throw error;
  }
}

export const aptRepositoryProvider = defineProvider<AptRepositorySpec, RepositoryFiles>({
  kind: 'state',
  type: 'apt_repository',
  tools: [{ programs: ['apt-get'], packages: 'apt' }],
  needsRealMachine: true,
  async observe(resources, context) {
    if (!findProgram('apt-get')) return resources.map(() => new Failure('This machine has no apt.'));
    return mapPaced(resources, (resource) => read(resource, context), asFailure);
  },
  diff({ name, spec }, found) {
    const wanted = repositoryFiles(name, spec);
    if (wanted.sources === found.sources && wanted.key === found.key) return undefined;
    const changes = [
      wanted.sources === found.sources ? '' : textDiff(repositoryPaths(name).sources, found.sources, wanted.sources),
      wanted.key === found.key
        ? ''
        : `${repositoryPaths(name).key}: ${wanted.key === undefined ? 'removed' : 'a new key'}`,
    ];
    const action = spec.state === 'absent' ? 'delete' : found.sources === undefined ? 'create' : 'update';
    const losesKey = wanted.key === undefined && found.key !== undefined;
    return differenceOf(action, changes.filter(Boolean), losesKey ? [repositoryPaths(name).key] : []);
  },
  apply: (work, context) => mapPaced(work, (job) => change(job, context).then(() => ({})), asFailure),
  lock: () => 'packages',
  needs: ({ spec }) => (keyringOf(spec) ? [`path:${spec.key}`] : []),
  watches: ({ name }) => Object.values(repositoryPaths(name)).map((path) => ({ path })),
  async inverse(repository, { sources, key: text }) {
    const key = ownsKeyFile(repository) ? text : repository.spec.key;
    if (sources !== undefined) return { text: sources, ...(key !== undefined && { key }) };
    return { state: 'absent', ...(!ownsKeyFile(repository) && { key }) };
  },
  provides: nothing,
});
