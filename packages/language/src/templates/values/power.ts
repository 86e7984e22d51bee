// `**` for floats. Libraries disagree on the last digit of a power, and so do versions of Node, which would change hosts.
// So the power is worked out in whole numbers, as exp(y·ln x), far past the digits of a double, and then rounded. Where it
// lies well between two doubles, release 0.1.0 may have given either. A revision of that release renders only if the
// choice makes no difference.
import { noteWork } from './size.ts';

/** The bigints here count units of 2^-192. */
const precision = 192n;
const one = 1n << precision;
const fractionBits = 52n;
const workBytes = 32_768;

/** A positive double as `digits` · 2^(`exponent` - 52). */
function partsOf(value: number): { digits: bigint; exponent: bigint } {
  const [bits = 0n] = new BigUint64Array(Float64Array.of(value).buffer);
  return { digits: BigInt.asUintN(52, bits) + (1n << fractionBits), exponent: (bits >> fractionBits) - 1023n };
}

/** For 1 to 2, as 2·(s + s³/3 + s⁵/5 + …) with s = (x - 1) / (x + 1). */
function logarithm(x: bigint): bigint {
  const s = ((x - one) << precision) / (x + one);
  const square = (s * s) >> precision;
  let sum = 0n;
  for (let term = s, n = 1n; term > 0n; term = (term * square) >> precision, n += 2n) sum += term / n;
  return 2n * sum;
}

/** For 0 to 1, as 1 + x + x²/2! + …. */
function exponential(x: bigint): bigint {
  let sum = 0n;
  for (let term = one, n = 1n; term > 0n; term = ((term * x) >> precision) / n, n++) sum += term;
  return sum;
}

const ln2 = logarithm(2n * one);

function toDouble(digits: bigint, exponent: bigint): number {
  const mantissa = Number(digits) / Number(1n << fractionBits);
  return exponent < 0n ? mantissa / Number(1n << -exponent) : mantissa * Number(1n << exponent);
}

/** The powers that every library gives alike: those of one basic operation, and those with no digits to differ in. */
function agreedPower(x: number, y: number): number | undefined {
  if (x === 1 || (x === -1 && Math.abs(y) === Number.POSITIVE_INFINITY)) return 1;
  if (y === -1) return 1 / x;
  if (y === 2) return x * x;
  if (y === 0.5 && x > 0) return Math.sqrt(x);
  const haveDigits = [x, y, x ** y].every((each) => Math.abs(each) > 4e-308 && Math.abs(each) < 1.2e308);
  return haveDigits ? undefined : x ** y;
}

/** The doubles around the power. All three are the same if it lies within an eighth of a step from one. */
function neighboursOf(x: number, y: number): { low: number; nearest: number; high: number } {
  const [base, times] = [partsOf(Math.abs(x)), partsOf(Math.abs(y))];
  const lnX = base.exponent * ln2 + logarithm(base.digits << (precision - fractionBits));
  const product = (BigInt(Math.sign(y)) * times.digits * lnX) << (times.exponent - fractionBits);
  const rest = ((product % ln2) + ln2) % ln2;
  const eighths = exponential(rest) >> (precision - fractionBits - 3n);
  const double = (digits: bigint): number => Math.sign(x ** y) * toDouble(digits, (product - rest) / ln2);
  return { low: double((eighths + 1n) / 8n), nearest: double((eighths + 4n) / 8n), high: double((eighths + 7n) / 8n) };
}

/** The powers of one render. Each numbered `trial` chooses in another way between the neighbours of those in doubt. */
export class Powers {
  /** Numbers the powers in doubt, by their operands. */
  private doubtful: Map<string, number> | undefined;

  constructor(private readonly trial: number | 'nearest') {}

  /** Enough for any two powers to meet in all four ways: all low, all high, and then two for each bit of their numbers. */
  get trials(): number {
    return this.doubtful ? 2 + 2 * (32 - Math.clz32(this.doubtful.size - 1)) : 1;
  }

  of(x: number, y: number): number {
    const agreed = agreedPower(x, y);
    if (agreed !== undefined) return agreed;
    noteWork(workBytes);
    const { low, nearest, high } = neighboursOf(x, y);
    if (low === high || this.trial === 'nearest') return nearest;
    this.doubtful ??= new Map();
    const number = this.doubtful.get(`${x} ${y}`) ?? this.doubtful.size;
    this.doubtful.set(`${x} ${y}`, number);
    const bit = ((number << 1) >> (this.trial >> 1)) & 1;
    return bit === this.trial % 2 ? low : high;
  }
}
