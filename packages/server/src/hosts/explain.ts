import type { Explanation, ValueOrigin } from '@trueup/language/compile/compiler';
import { formatPlace } from '@trueup/language/site/site-files';
import { suggest } from '@trueup/language/site/wording';
import type { HostExplanation } from '@trueup/shared/api/hosts';
import { TrueupError } from '@trueup/shared/errors';
import { listOperations } from '../activity/activity.ts';
import { type Host, type Placement, placementOf } from '../model/host.ts';
import { resourcesOf } from '../model/host-view.ts';
import { reaches } from '../model/reach.ts';
import { type CompileDeps, CompilePass } from '../reconcile/compile-pass.ts';
import { noSuchHost } from '../store/hosts/host-edit.ts';
import type { Reads } from '../store/store.ts';

type ExplainDeps = CompileDeps & { store: Reads<'hosts' | 'operations'> };

const latestOperations = 5;

const originOf = ({ layer, place, value }: ValueOrigin): HostExplanation['values'][number]['origin'] => ({
  layer,
  place: formatPlace(place),
  value,
});

async function explainResource(
  deps: ExplainDeps,
  host: Host,
  placement: Placement,
  id: string,
  site: Explanation,
): Promise<HostExplanation['resources']> {
  const { namespace, assignments } = placement;
  const indexes = await deps.sites.indexes(assignments.map(({ digest }) => digest));
  const query = { host: host.name, namespace, resource: id, limit: latestOperations };
  const { operations } = await listOperations(deps.store, query, undefined);
  return assignments.flatMap((assignment) => {
    const resource = indexes.get(assignment.digest)?.policy.resources.find((each) => each.id === id);
    if (!resource) return [];
    const place = site.resources.find((each) => each.id === id && each.policy === assignment.policy)?.place;
    const { sensitive = false, spec } = resource;
    return resourcesOf(host, namespace, assignment, [id]).map((state) => ({
      ...state,
      place: place && formatPlace(place),
      sensitive,
      spec: sensitive ? undefined : spec,
      operations,
    }));
  });
}

function explainPolicies({ blocked }: Placement, site: Explanation): HostExplanation['policies'] {
  return site.policies.map(({ name, place, applies, reason }) => {
    const obstacle = blocked.find(({ policy }) => policy === name);
    return {
      name,
      place: formatPlace(place),
      applies,
      reason: obstacle ? `${reason} It is blocked. ${obstacle.reason}` : reason,
    };
  });
}

/** `subject` is a data key, a resource id or a policy name. Without one, all values and policies are explained. */
export async function explainHost(
  deps: ExplainDeps,
  namespace: string,
  name: string,
  subject?: string,
): Promise<HostExplanation> {
  const host = await deps.store.hosts.get(name);
  if (!reaches(await deps.store.namespaces.get(namespace), host)) throw noSuchHost(name);
  const placement = placementOf(host, namespace);
  if (!placement?.target) throw new TrueupError('not-found', `No revision of "${namespace}" has gone to ${name} yet.`);

  const pass = await CompilePass.begin(deps);
  const revision = await pass.revision(namespace, placement.target);
  const [site] = await deps.sites.with(revision, async (key) =>
    Promise.all(
      (await pass.requests(revision, key, [{ host }])).map((request) => deps.sites.compiler.explain(request)),
    ),
  );
  if (!site) throw noSuchHost(name);
  const key = subject?.replace(/^data(\.|$)/, '');
  const concerns = (leaf: string): boolean => !key || `${leaf}.`.startsWith(`${key}.`) || key.startsWith(`${leaf}.`);
  const values = site.values
    .filter((each) => concerns(each.key))
    .map((each) => ({ ...each, origin: originOf(each.origin), overrode: each.overrode.map(originOf) }));
  const policies = explainPolicies(placement, site).filter(
    (policy) => subject === undefined || policy.name === subject,
  );
  const resources = subject === undefined ? [] : await explainResource(deps, host, placement, subject, site);
  if (subject !== undefined && values.length + policies.length + resources.length === 0) {
    const known = [
      ...site.values.map((each) => each.key),
      ...site.policies.map((each) => each.name),
      ...site.resources.map(({ id }) => id),
    ];
    throw new TrueupError(
      'not-found',
      `${name} has no data key, resource or policy "${subject}". ${suggest(subject, known).trim()}`.trim(),
    );
  }
  return { host: name, revision: placement.target, groups: site.groups, values, policies, resources };
}
