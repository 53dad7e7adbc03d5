import { expect, onTestFinished } from 'vitest';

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
  const ear = `table inet ear { chain heard { type filter hook input priority 0; udp sport ${port} counter; }; }`;
  await client.run('nft', ear);
  onTestFinished(() => client.run('nft', 'delete table inet ear'));
  const heard = async () => Number((await client.run('nft', 'list table inet ear')).match(/packets (\d+)/)[1]);

  async function heardOfFiftySent() {
    const heardBefore = await heard();
    const sentBefore = server.lines.length;
    await server.until('fifty more packets', () => server.lines.length >= sentBefore + 50);
    return (await heard()) - heardBefore;
  }
  expect(await heardOfFiftySent()).toBeGreaterThan(0);
  return { flow, heardOfFiftySent };
}
