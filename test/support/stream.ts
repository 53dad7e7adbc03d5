import { expect, onTestFinished } from 'vitest';
import { countArrivals } from './raw.ts';

/** A UDP server in `pod` that, once spoken to, keeps sending to its client. It answers as `stream`. */
export async function startStream(pod, port) {
  const script = `const socket = require('dgram').createSocket('udp6').bind(${port}, () => console.log('listening'));
    const send = (to) => socket.send('{"server":"stream"}', to.port, to.address, () => console.log('sent'));
    socket.once('message', (_, from) => setInterval(send, 5, from));`;
  const server = pod.start([process.execPath, '--eval', script]);
  onTestFinished(() => server.stop());
  await server.until('its socket', () => server.lines.includes('listening'));
  return server;
}

/** Joins the stream and from then on only listens, so that it is the pod that speaks first. */
export async function joinStream(server, client, address, port) {
  const flow = await client.hold(address, port, { protocol: 'udp', timeoutMs: 300 });
  await expect.poll(flow.ask).toBe('stream');
  const heard = await countArrivals(client, `udp sport ${port}`);

  async function heardOfFiftySent() {
    const heardBefore = await heard();
    const sentBefore = server.lines.length;
    await server.until('fifty more packets', () => server.lines.length >= sentBefore + 50);
    return (await heard()) - heardBefore;
  }
  expect(await heardOfFiftySent()).toBeGreaterThan(0);
  return { flow, heardOfFiftySent };
}
