import { Sandbox, useSandbox } from '../../support/index.ts';

export const { cluster, dir } = await useSandbox(Sandbox.withControlPlane());
export const { api } = cluster;

/** 'allowed', or the API server's reason for refusing. */
export async function verdict(request) {
  const { status, body } = await request;
  return status < 300 ? 'allowed' : `${status} ${JSON.parse(body).message}`;
}
