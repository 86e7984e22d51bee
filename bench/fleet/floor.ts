import path from 'node:path';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import type { FloorClients } from './floor-clients.ts';
import type { FloorServer } from './floor-server.ts';
import { startRemote } from './remote-calls.ts';
import { type Cost, costOf, medianCost, memoryMb, totalCost } from './usage.ts';

export interface Floor {
  connect: Cost;
  roundTrip: Cost;
  roundTripOfHalf: Cost;
  peakMb: number;
  /** A TLS socket keeps the buffers that its largest messages needed. */
  peakMbAfterLarge: number;
}

const roundTrips = 7;
/** About what a host's list of packages takes. */
const largeBytes = 14_000;

/** `programs` is the folder with the bundles. The certificate is of the kind that a real server makes. */
export async function measureFloor(programs: string, count: number): Promise<Floor> {
  const authority = await createAuthority(Date.now());
  const { certificate, privateKey } = await createServerCertificate(authority, ['127.0.0.1'], Date.now());
  const server = startRemote<FloorServer>(path.join(programs, 'floor-server.cjs'));
  const clients = startRemote<FloorClients>(path.join(programs, 'floor-clients.cjs'));
  const sides = { servers: () => [server.pid], agents: clients.pid };
  try {
    const port = await server.call('listen', certificate, privateKey);
    const addHalf = async (): Promise<{ connect: Cost; roundTrip: Cost }> => {
      const connect = await costOf(sides, () => clients.call('connect', count / 2, port, authority.certificate));
      const trips: Cost[] = [];
      while (trips.length < roundTrips) trips.push(await costOf(sides, () => server.call('roundTrip', 1024)));
      return { connect, roundTrip: medianCost(trips) };
    };
    // Its start is not part of connecting.
    await clients.call('connect', 0, port, '');
    const [half, all] = [await addHalf(), await addHalf()];
    const peakMb = memoryMb(server.pid, 'VmHWM');
    await server.call('roundTripsInTurn', largeBytes);
    return {
      connect: totalCost([half.connect, all.connect]),
      roundTrip: all.roundTrip,
      roundTripOfHalf: half.roundTrip,
      peakMb,
      peakMbAfterLarge: memoryMb(server.pid, 'VmHWM'),
    };
  } finally {
    await server.stop();
    await clients.stop();
  }
}
