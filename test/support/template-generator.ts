// Makes templates and their data from a seed. A grammar maps each symbol to its choices, in which `«symbol»` is replaced
// in turn. Past a depth, a symbol takes only its first choice, which must lead to an end.
import type { Json, JsonObject } from '@trueup/shared/json';

export type Grammar = Record<string, string[]>;

export interface GeneratedCase {
  source: string;
  files: Record<string, string>;
  names: JsonObject;
}

/** One choice a line, or several with ` ¦ ` between them. */
const choices = (text: TemplateStringsArray): string[] =>
  String.raw(text)
    .trim()
    .split(/\s*\n\s*| ¦ /);

/** What Trueup, Jinja2 and Ansible all render alike. docs/templates.md lists what is left out, and why. */
export const commonGrammar: Grammar = {
  main: choices`«body» ¦ «body»«body» ¦ «macros»«body»«use»«body» ¦ «imports»«body»«use» ¦ «child» ¦ «stateful»«body»`,
  body: choices`«plain» ¦ «piece» ¦ «piece»«piece» ¦ «piece»«piece»«piece»`,
  plain: ['«text»', '{{ «name» }}'],
  text: ['a', ' b ', '\n', '  ', '\n  c\n', '\t\n\n ', 'é;', ' # } % '],
  '%': ['{%', '{%', '{%', '{%-', '{%+'],
  '/': ['%}', '%}', '%}\n', '-%}', '+%}'],
  name: choices`s ¦ t ¦ n ¦ i`,
  piece: choices`
    «plain» ¦ «text» ¦ {{ «str» }} ¦ {{- «int» }} ¦ {{ «str» -}} ¦ {{ «json» }} ¦ {# note #} ¦ {#- note -#}
    «%» if «bool» «/»«body»«%» endif «/»
    «%» if «bool» «/»«body»«%» elif «bool» «/»«body»«%» else «/»«body»«%» endif «/»
    «%» for i in «ints» «/»«loopPiece»«body»«%» endfor «/»
    «%» for t in «strs» if «bool» «/»«body»«loopPiece»«%» else «/»«text»«%» endfor «/»
    «%» for t, i in «map» | dictsort «/»«body»«%» endfor «/»
    «%» for user in users «/»{{ user.name }}{{ user.uid | default(«int») }}«body»«%» endfor «/»
    «%» with s = «str» «/»«body»«%» endwith «/»
    «%» with «/»«%» set n, s = «int», «str» «/»«body»«%» endwith «/»
    «%» with «/»«%» set own | upper «/»«body»«%» endset «/»{{ own }}«%» endwith «/»
    «%» filter «textFilter» «/»«body»«%» endfilter «/»
    {% raw %}«text»{{ kept }}«text»{% endraw %} ¦ {%- raw -%}«text»{% if %}«text»{%- endraw -%}
    «%» for node in tree recursive «/»{{ loop.depth }}{{ node.name }}{{ loop(node.children) }}«%» endfor «/»
    «include»`,
  include: choices`«%» include "part" «/» ¦ «%» include ["absent", "part"] «/» ¦ «%» include "absent" ignore missing «/»`,
  loopPiece: choices`
    {{ loop.index }} ¦ {{ loop.index0 }}/{{ loop.length }} ¦ {{ loop.revindex }}{{ loop.revindex0 }} ¦ {{ loop.depth }}
    {{ "," if not loop.last }} ¦ {{ "^" if loop.first else "" }} ¦ {{ loop.cycle(«str», «int») }}
    {{ loop.previtem | default("-") }}{{ loop.nextitem | default("-") }} ¦ {{ "!" if loop.changed(«int») }}`,
  macros: choices`
    «%» macro one(s, n=«digit») «/»«body»«%» endmacro «/»«%» macro wrap(t) «/»«body»{{ caller(«int») }}«%» endmacro «/»`,
  imports: choices`«%» from "macros" import one, wrap with context «/»`,
  use: choices`
    {{ one(«str») }} ¦ {{ one(«str», «int») | trim }} ¦ {{ one(n=«int», s=«str») }}
    «%» call(i) wrap(«str») «/»«body»«%» endcall «/»
    «%» import "macros" as lib with context «/»{{ lib.one(«str») }}`,
  child: choices`{% extends "base" %}«text»«%» block top «/»«body»{{ super() }}«%» endblock «/» ¦ {% extends "base" %}`,
  base: choices`«body»«%» block top «/»«body»«%» endblock top «/»«text»{{ self.top() }}`,
  part: ['«body»'],
  stateful: choices`
    {% set ns = namespace(sum=«int») %}{% for i in «ints» %}{% set ns.sum = ns.sum + «int» %}{% endfor %}{{ ns.sum }}
    {% set seen = [] %}{% for t in «strs» %}{% set _ = seen.append(«str») %}{% endfor %}{{ seen | join("/") }}
    {% set comma = joiner(«word») %}{% for t in «strs» %}{{ comma() }}{{ t }}{% endfor %}`,
  json: choices`«ints» | to_json ¦ «strs» | to_json ¦ «map» | to_json(sort_keys=true) ¦ («bool») | to_json ¦ «rows» | to_json`,
  digit: choices`1 ¦ 2 ¦ 3 ¦ 7`,
  int: choices`
    «digit» ¦ 0 ¦ n ¦ i ¦ (-«digit») ¦ 1_000 ¦ 0x1f ¦ conf.port ¦ conf["port"] ¦ «int» + «int» ¦ «int» - «int» * «digit»
    («int») // «digit» ¦ («int») % «digit» ¦ «digit» ** «digit» ¦ («int» if «bool» else «int») ¦ («int») | abs
    («str») | length ¦ «ints» | sum ¦ «strs» | count ¦ («ints» + [«int»]) | max ¦ («ints» + [«int»]) | first
    ((«int») / «digit») | int ¦ («int») | string | int ¦ «map».get(«word», «int») ¦ («str»).count("a") ¦ («str»).find("b")
    (absent.deeper | default(«int»)) ¦ («int» or «int»)`,
  word: choices`"a" ¦ 'b' ¦ "Ab c" ¦ " x " ¦ "a,b" ¦ "one two-three" ¦ 'l1\nl2'`,
  str: choices`
    «word» ¦ "" ¦ s ¦ t ¦ conf.name ¦ («str» ~ («int»)) ¦ («str» + «str») ¦ («str» * «digit») ¦ («str» if «bool» else «str»)
    («str» | «textFilter») ¦ («str» | «textFilter») ¦ («str»).«textMethod» ¦ («str»)[«digit»:] ¦ («str»)[:-«digit»] ¦ («str»)[::-1]
    («strs» | join(«word»)) ¦ («ints» | join) ¦ ("%s=%03d" % («str», «int»)) ¦ "{}:{:>4}".format(«str», «int»)
    (("%-5s|" | format(«str»))) ¦ («str» | default(«word», true)) ¦ «word».join(«strs») ¦ («str» or «str»)`,
  textFilter: choices`upper ¦ lower ¦ trim ¦ capitalize ¦ title ¦ replace("a", «word») ¦ center(9) ¦ indent(«digit») ¦ string`,
  textMethod: choices`upper() ¦ strip() ¦ lstrip("a ") ¦ replace("b", "", 1) ¦ zfill(5) ¦ ljust(4, ".") ¦ capitalize()`,
  bool: choices`
    on ¦ true ¦ false ¦ «int» «order» «int» ¦ «str» «order» «str» ¦ «int» < «int» <= «int» ¦ not («bool») ¦ («bool» and «bool»)
    («bool» or «bool») ¦ «str» in «strs» ¦ «int» not in «ints» ¦ «word» in «map» ¦ «ints» == «ints» ¦ («int») is «numberTest»
    absent is defined ¦ «name» is string ¦ conf.port is not none ¦ («str»).startswith(«word») ¦ «map» is mapping`,
  order: choices`== ¦ != ¦ < ¦ <= ¦ > ¦ >=`,
  numberTest: choices`even ¦ odd ¦ divisibleby(«digit») ¦ number ¦ gt(«digit»)`,
  ints: choices`
    numbers ¦ [] ¦ [«int», «int»] ¦ (range(«digit») | list) ¦ (range(«digit», -2, -«digit») | list) ¦ («ints» + «ints») ¦ («ints» * 2)
    («ints» | «listFilter» | list) ¦ «ints»[1:] ¦ («ints» | select("odd") | list) ¦ («strs» | map("length") | list)
    (users | selectattr("uid", "defined") | map(attribute="uid") | list)`,
  strs: choices`
    words ¦ [«str», «str»] ¦ («str»).split() ¦ («str»).split(",") ¦ («strs» | «listFilter» | list) ¦ («strs» | map("upper") | list)
    (users | map(attribute="name") | list) ¦ («map» | sort(case_sensitive=true)) ¦ («strs» | reject("eq", «word») | list)`,
  listFilter: choices`sort ¦ sort(reverse=true) ¦ reverse ¦ unique`,
  rows: choices`
    («ints» | batch(«digit») | list) ¦ («ints» | batch(«digit», 0) | list) ¦ («strs» | slice(«digit») | list)
    («map» | dictsort(by="value", reverse=true) | map("last") | list)`,
  map: choices`ports ¦ {} ¦ {"b": «int», "a": «int»} ¦ dict(c=«int», a=«int»)`,
};

function extended(grammar: Grammar, more: Grammar): Grammar {
  const symbols = new Set([...Object.keys(grammar), ...Object.keys(more)]);
  return Object.fromEntries(
    [...symbols].map((symbol) => [symbol, [...(grammar[symbol] ?? []), ...(more[symbol] ?? [])]]),
  );
}

/** With the filters and tests that Ansible adds. */
export const ansibleGrammar = extended(commonGrammar, {
  textFilter: choices`b64encode ¦ quote ¦ regex_replace("[ab]+", "<\\g<0>>") ¦ regex_escape ¦ hash("md5") ¦ basename ¦ comment`,
  str: choices`((«bool») | ternary(«str», «str»)) ¦ («map» | to_nice_json) ¦ («str» | b64encode | b64decode)`,
  bool: choices`(«str» | bool) ¦ «str» is match("a") ¦ «str» is search("b") ¦ «ints» is subset(«ints») ¦ "1.10" is version("1.9", ">")`,
  ints: choices`([«ints», [«ints»]] | flatten) ¦ («ints» | union(«ints») | sort) ¦ («ints» | difference(«ints») | sort)`,
  strs: choices`(«str» | regex_findall("[a-z]+")) ¦ («map» | dict2items | map(attribute="key") | sort(case_sensitive=true))`,
  rows: choices`(«ints» | zip(«strs») | list) ¦ («ints» | product(«strs») | list)`,
  map: choices`(«map» | combine(«map»)) ¦ («map» | dict2items | items2dict) ¦ («map» | to_json | from_json)`,
});

/** All of the language, with values of any kind anywhere, names that hide each other, and mistakes. */
export const fullGrammar = extended(ansibleGrammar, {
  main: choices`
    {{ «any» }} ¦ {{ «any» }} ¦ {{ «number» }} ¦ «header»«body»«body» ¦ «scoped»«scoped»«scoped»«show»
    «scoped»«scoped»«scoped»«scoped»«show» ¦ «scoped»{% extends «parent» %}«scoped»«block»«block» ¦ «scoped»«body»«mistake»`,
  header: [
    '#jinja2: lstrip_blocks: True\n',
    '#jinja2: trim_blocks: False\n',
    '#jinja2:\n',
    '#jinja2:lstrip_blocks:true,trim_blocks:false\n',
  ],
  text: ['\r\n', '\u00a0\u0085', '\ufeff ', '😀', '\n \t'],
  piece: choices`
    «scoped» ¦ «scoped» ¦ {{ «any» }} ¦ {{+ «any» +}} ¦ {#+ note +#} ¦ {#-#} ¦ {##} ¦ {%+ raw +%}«text»{%+ endraw +%}
    {% filter «anyFilter» %}«body»{% endfilter %} ¦ {% filter from_yaml %}{{ «any» }}{% endfilter %}`,
  part: ['«scoped»«show»', '«scoped»«scoped»', '«block»'],
  base: ['«scoped»«block»«show»', '«block»{% block last %}«scoped»{% endblock %}'],
  middle: ['{% extends "base" %}«scoped»«block»'],
  macros: ['«macro»«scoped»«macro»«scoped»'],
  parent: choices`"base" ¦ "middle" ¦ ["absent", "base"]`,
  block: choices`
    {% block top with context %}«scoped»{% endblock %} ¦ {% block top %}«show»{{ super() }}{% endblock %} ¦ «show»
    {% block other %}«scoped»{{ self.top() }}{% endblock %} ¦ {% for x in «list» %}{% block inner %}«show»{% endblock %}{% endfor %}`,
  var: choices`x ¦ x ¦ y ¦ z ¦ s ¦ n`,
  show: choices`{{ «var» }} ¦ [{{ x }}|{{ y }}|{{ z }}] ¦ {{ «var» | default("unset") }} ¦ {{ loop | default(0) }} ¦ {{ «var».a | d }}`,
  inner: choices`«show» ¦ «scoped»«show» ¦ «show»«scoped»«scoped» ¦ «scoped»«text»«scoped»«show»`,
  scoped: choices`
    «show» ¦ {% set «var» = «any» %} ¦ {% set «var» = «small» %} ¦ {% set «var» = «small» %} ¦ {% set «var» = «var» ~ «digit» %}
    {% set «var», «var» = «small», «small» %} ¦ {% set («var», «var»), «var» = «pair», «small» %} ¦ {% set «var» %}«inner»{% endset %}
    {% set «var» | «anyFilter» %}«inner»{% endset %} ¦ {% with «var» = «small», «var» = «small» %}«inner»{% endwith %}
    {% if «any» %}«inner»{% else %}«inner»{% endif %} ¦ {% if «small» %}«inner»{% endif %}
    {% for «var» in «list» %}«inner»{% endfor %} ¦ {% for «var» in «list» if «small» %}«loopPiece»«inner»{% else %}«inner»{% endfor %}
    {% for «var», «var» in [«pair», «pair»] %}«inner»{% endfor %} ¦ {% for «var» in «list» %}{{ loop }}{% endfor %}
    {% for x in [{"a": «anyMap»}] %}{% for y in x.a %}{{ [y] }}{% endfor %}{% endfor %}
    {% for node in tree if «small» recursive %}«inner»{{ loop(node.children) }}{% for y in [1] %}{{ loop.depth }}{% endfor %}{% endfor %}
    «macro»«inner»{{ m(«arguments») }} ¦ «macro»{{ m(«arguments») }} ¦ «macro»{{ m }} ¦ «macro»{% set y = m %}{{ y() }}
    {% macro w(x=«small») %}«inner»{{ caller(«arguments») }}{% endmacro %}{% call(«parameters») w() %}«inner»{% endcall %}
    {% macro down(n) %}«inner»{{ down(n - 1) if n is number and n > 0 and n < 3 }}{% endmacro %}{{ down(2) }}
    {% set ns = namespace(a=«small») %}«inner»{% set ns.«var» = «any» %}{{ ns }} ¦ {% set x = namespace(«anyMap») %}{% set x.a = «small» %}
    {% set z = «list» %}{% do z.«change» %}«inner» ¦ {% set z = {"a": [1]} %}{% set y = z.a %}{{ z.a.«change» }}{{ z.update(«anyMap») }}«show»
    «include» ¦ «include» ¦ «import» ¦ «import»
    {% for host in fleet("all") %}{{ host.name }}{{ host.facts.«fact» }}«inner»{% endfor %} ¦ {% set y = fleet("all") %}{{ y | length }}`,
  import: choices`{% import "macros" as lib %}{{ lib.«var» | default("none") }} ¦ {% from "macros" import «var» as «var», y %}`,
  macro: ['{% macro m(«parameters») %}«inner»{% endmacro %}'],
  parameters: ['x', '', 'x, y', 'x, y=«small»', 'y=«small», z=«small»', 'x=«var»'],
  arguments: ['«small»', '', '', 'x=«small»', '«small», y=«small»'],
  change: choices`append(«small») ¦ extend(«list») ¦ insert(0, «var») ¦ pop()`,
  fact: choices`ip ¦ os.family ¦ absent | default("-")`,
  small: choices`«digit» ¦ «var» ¦ «var» ¦ «word» ¦ none ¦ 2.0 ¦ «anyMap» ¦ [«var»] ¦ «number»`,
  pair: choices`[1, 2] ¦ («small», «small») ¦ {"k": 1, 3: 2}`,
  list: choices`numbers ¦ [«small», «small»] ¦ [«any»] ¦ «anyMap» ¦ «anyMap» ¦ «word» ¦ «ints» ¦ «var» ¦ none ¦ range(«small», 4) ¦ odd`,
  key: choices`"a" ¦ "B" ¦ 80 ¦ 443 ¦ "80" ¦ true ¦ 1 ¦ 1.0 ¦ none ¦ 2.5 ¦ "__proto__" ¦ "😀" ¦ "\uffee" ¦ (1, 2)`,
  anyMap: choices`{"a": 1} ¦ {«key»: «small», «key»: «small»} ¦ {«key»: 1, «key»: 2, «key»: 3} ¦ dict(«anyMap», b=«small») ¦ odd ¦ «map»`,
  number: choices`
    «digit» ¦ 0 ¦ 2.0 ¦ 0.1 ¦ 1e21 ¦ 1.5e-7 ¦ 2.5E3 ¦ n ¦ ratio ¦ true ¦ 9007199254740991 ¦ 18446744073709551616 ¦ 0b11 ¦ 0o17 ¦ (-«number»)
    («number» «sign» «number») ¦ («number» «sign» «number») ¦ «number» «sign» «number» «sign» «number» ¦ («number» | «numberFilter»)
    ((«digit».«digit»«digit» ** «digit».«digit») | round(6)) ¦ («digit» ** 70) ¦ («number» ** «digit»)`,
  sign: choices`+ ¦ - ¦ * ¦ / ¦ // ¦ % ¦ **`,
  numberFilter: choices`int ¦ float ¦ abs ¦ round ¦ round(2)`,
  any: choices`
    «small» ¦ «number» ¦ «number» ¦ «str» ¦ «bool» ¦ «list» ¦ «rows» ¦ odd ¦ [«any», «any»] ¦ {«key»: «any»} ¦ («any» «anySign» «any»)
    («small» «anySign» «small») ¦ («small» and «small» and «small») ¦ (not «any») ¦ («any» if «any» else «any») ¦ («any» if «small»)
    («any» | «anyFilter») ¦ («any» | «anyFilter») ¦ («list» | «anyFilter») ¦ («any»).title() ¦ («any» is «anyTest»)
    («var»[«key»] | default(«any»)) ¦ («anyMap»[«key»] | d(0)) ¦ (absent | default(«any»)) ¦ ([absent, «var»] | select("defined"))
    secret(«word») ¦ (store.unset | default(«any»)) ¦ store.get("token") ¦ (fleet("all") | map(attribute="facts.ip")) ¦ «risky»`,
  risky: choices`«var» ¦ absent ¦ store.unset ¦ «var».a ¦ «var».0 ¦ (secret("a") | from_json) ¦ conf[secret("a")] ¦ «var»() ¦ (-«small»)`,
  anySign: choices`== ¦ != ¦ and ¦ or ¦ ~ ¦ + ¦ * ¦ in`,
  anyTest: choices`defined ¦ none ¦ float ¦ integer ¦ mapping ¦ sequence ¦ string ¦ truthy ¦ eq(«small»)`,
  anyFilter: choices`
    string ¦ pprint ¦ pprint ¦ capitalize ¦ title ¦ to_json ¦ to_nice_json ¦ to_yaml ¦ length ¦ list ¦ default(«small», true) ¦ batch(«digit», «small»)
    batch(2, fill_with=0) ¦ slice(«digit», «small») ¦ dictsort ¦ dictsort(by="value") ¦ dictsort(case_sensitive=true, reverse=true) ¦ join("-")`,
  mistake: choices`
    {% else %} ¦ {% endif %} ¦ {% if x %} ¦ {% for loop in x %}{% endfor %} ¦ {% macro m %}{% endmacro %} ¦ {{ x y }} ¦ {# open
    {% macro m(a=1, b) %}{% endmacro %} ¦ {% call x %}{% endcall %} ¦ {% block a %}{% endblock b %} ¦ {% set a, b %}{% endset %}
    {% macro m() %}{% block a %}{% endblock %}{% endmacro %} ¦ {% if x %}{% else %}{% else %}{% endif %} ¦ {% if x %}{% endif x %}
    {% include "absent" %} ¦ {% import "macros" %} ¦ {{ super() }} ¦ {% set x.a = 1 %} ¦ {{ range(200000) }} ¦ {% set a, b = [1] %}`,
});

/** The same seed gives the same numbers, from 0 up to `below`. */
function randomNumbers(seed: number): (below: number) => number {
  let state = seed;
  return (below) => {
    state = (state + 0x9e3779b9) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) >>> 8) % below;
  };
}

function namesFrom(random: (below: number) => number): JsonObject {
  const word = (): string => ['a', 'b', 'Ab c', '', 'x,y', 'yes', 'two\nlines', 'B'][random(8)] ?? '';
  const number = (): number => random(24) - 4;
  const some = <Item extends Json>(item: () => Item): Item[] => Array.from({ length: random(4) }, item);
  const tree = (depth: number): Json[] => (depth > 0 ? some(() => ({ name: word(), children: tree(depth - 1) })) : []);
  return {
    ...{ s: word(), t: word(), n: number(), i: number(), on: random(2) === 0, ratio: number() / 8 },
    ...{ x: 'outer x', y: some(number), z: { a: number() }, numbers: some(number), words: some(word), tree: tree(2) },
    conf: { port: number(), name: word() },
    ports: { b: number(), a: number(), Z: number() },
    users: some((): Json => (random(2) === 0 ? { name: word() } : { name: word(), uid: number() })),
    odd: {
      '': null,
      10: 'é\u0301\t"\u007f\u200b',
      9: [1.5, 1e16, 1e-5, {}],
      '😀': true,
      '\uffee': [],
      Z: "it's",
      b: word(),
    },
    store: { token: word() },
    hosts: some(() => ({
      name: word(),
      facts: { ip: `10.0.0.${number()}`, os: { family: word() }, uptime: number() },
    })),
  };
}

export function generateCase(grammar: Grammar, seed: number): GeneratedCase {
  const random = randomNumbers(seed);
  const deepest = 3 + random(5);
  const expand = (symbol: string, depth: number, without: string[]): string => {
    const all = without.includes(symbol) ? [''] : grammar[symbol];
    if (!all) throw new Error(`The grammar has no «${symbol}».`);
    const isWord = all.every((choice) => !choice.includes('«'));
    const choice = all[depth > deepest && !isWord ? 0 : random(all.length)] ?? '';
    return choice.replace(/«(.+?)»/g, (_whole, inner: string) => expand(inner, depth + 1, without));
  };
  const source = expand('main', 0, []);
  const names = ['part', 'macros', 'base', 'middle'].filter((name) => name in grammar);
  // No file includes itself.
  const files = names.map((name) => [
    name,
    expand(name, 2, { part: ['include'], macros: ['include', 'import'] }[name] ?? []),
  ]);
  return { source, files: Object.fromEntries(files), names: namesFrom(random) };
}
