// How much work an operation counts for each character of its input, or each byte of a list, which has 16 to an item.
// The unit is about a nanosecond. What it notes itself as it runs, such as sorting, comes on top. Each figure is low
// enough that the limit on work lets through what release 0.1.0 could render in a policy's ten seconds.
const namesByCost: [cost: number, names: string][] = [
  [0, 'defined undefined none string mapping sequence iterable default d mandatory ternary safe'],
  [0, 'length count first last list startswith endswith trim strip lstrip rstrip truncate ~'],
  [1 / 16, 'contains in find rfind index'],
  [1 / 4, 'upper lower b64encode reverse [:]'],
  [4, 'e escape urlencode comment zip batch'],
  [8, 'map selectattr rejectattr center ljust rjust zfill from_json regex_escape rsplit'],
  [32, 'title version version_compare'],
  [256, 'ipaddr ipv4 ipv6 ipwrap ipmath ipsubnet nthhost network_in_network'],
];

const costs = new Map(namesByCost.flatMap(([cost, names]) => names.split(' ').map((name) => [name, cost] as const)));

export function costOf(name: string): number {
  return costs.get(name) ?? 1;
}
