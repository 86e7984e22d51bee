import { expect, test } from 'vitest';
import { BodyReader } from './body-reader.ts';

const file = (name: string, content: string) => ({ id: `file:${name}`, type: 'file', name, spec: { content } });
const bodyOf = (...resources: object[]) =>
  `{"name":"app","resources":[\n${resources.map((each) => JSON.stringify(each)).join(',\n')}\n],"salt":"00"}`;

test.each([
  ['no resources', bodyOf()],
  ['one', bodyOf(file('/a', 'x'))],
  ['text that looks like the end of a line', bodyOf(file('/a', '},\n{"\u2028\ud800'), file('/b', ',\n'))],
  ['all on one line', JSON.stringify({ name: 'app', resources: [file('/a', 'x')] })],
])('a body reads as its JSON does: %s', (_what, body) => {
  const reader = new BodyReader();
  expect([reader.read(body), reader.read(body)]).toEqual([JSON.parse(body), JSON.parse(body)]);
});

test('policies share the resources that are equal, and no others', () => {
  const reader = new BodyReader();
  const [one, other] = ['1', '2'].map((own) => reader.read(bodyOf(file('/same', 'x'), file('/own', own))).resources);
  expect(one[0]).toBe(other[0]);
  expect([one[1].spec, other[1].spec]).toEqual([{ content: '1' }, { content: '2' }]);
});
