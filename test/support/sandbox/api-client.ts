import { ApiError, ApiClient as BareClient, MERGE_PATCH, pathOf } from '../../../agent/demo/kubernetes/api-client.ts';
import type { KubeObject } from '../../../agent/demo/kubernetes/objects.ts';

/** The demo's client, with the verbs that tests need. */
export class ApiClient extends BareClient {
  /** The same server, as somebody else. */
  as(token: string): ApiClient {
    return new ApiClient({ ...this.credentials, token });
  }

  get<T extends KubeObject>(object: T): Promise<T> {
    return this.send('GET', pathOf(object));
  }

  async list<T = KubeObject>(path: string): Promise<T[]> {
    return (await this.send<{ items: T[] }>('GET', path)).items;
  }

  patch<T extends KubeObject>(object: T, mergePatch: object): Promise<T> {
    return this.send('PATCH', pathOf(object), mergePatch, MERGE_PATCH);
  }

  /** With a grace period, a Pod stays terminating: there is no kubelet to finish the job. */
  async delete(object: KubeObject, gracePeriodSeconds = 0): Promise<void> {
    const path = `${pathOf(object)}?gracePeriodSeconds=${gracePeriodSeconds}`;
    const reply = await this.request('DELETE', path);
    if (reply.status >= 300 && reply.status !== 404) throw new ApiError(`DELETE ${path}`, reply);
  }

  close(): void {
    this.connections.destroy();
  }
}
