#include "io/rpc/catalog.h"

#include "io/rpc/encode.h"
#include "io/rpc/object.h"

void sl_pack_pipelines(msgpack_packer *packer, const char *key, sl_service *service,
                       void (*pack_one)(msgpack_packer *packer, sl_service *service,
                                        size_t index)) {
    size_t count = sl_service_count(service);
    sl_pack_text(packer, key);
    msgpack_pack_map(packer, count);
    for (size_t i = 0; i < count; i++) {
        sl_pack_text(packer, service->plan(service, i)->graph->name);
        pack_one(packer, service, i);
    }
}

static void pack_shape(msgpack_packer *packer, const sl_symbols *symbols, const sl_tensor *type) {
    if (type->rank == SL_UNKNOWN_RANK) {
        msgpack_pack_nil(packer);
        return;
    }
    msgpack_pack_array(packer, (size_t)type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        if (sl_dim_known(symbols, type->shape[axis]))
            msgpack_pack_int64(packer, type->shape[axis]);
        else
            sl_pack_text(packer, sl_dim_text(symbols, type->shape[axis]).text);
    }
}

static void pack_flag(msgpack_packer *packer, const char *name) {
    sl_pack_text(packer, name);
    msgpack_pack_true(packer);
}

static void pack_terminals(msgpack_packer *packer, const sl_symbols *symbols,
                           const sl_terminal terminals[], size_t count) {
    count = sl_terminals_shown(terminals, count);
    msgpack_pack_map(packer, count);
    for (size_t i = 0; i < count; i++) {
        const sl_terminal *terminal = &terminals[i];
        sl_pack_text(packer, terminal->name);
        msgpack_pack_map(packer, (size_t)2 + terminal->optional + terminal->pcm +
                                     (terminal->sample_rate > 0));
        sl_pack_text(packer, "dtype");
        sl_pack_text(packer, sl_dtype_name(terminal->value->tensor.dtype));
        sl_pack_text(packer, "shape");
        pack_shape(packer, symbols, &terminal->value->tensor);
        if (terminal->optional) pack_flag(packer, "optional");
        if (terminal->pcm) pack_flag(packer, "pcm");
        if (terminal->sample_rate == 0) continue;
        sl_pack_text(packer, "sample_rate");
        msgpack_pack_int64(packer, terminal->sample_rate);
    }
}

static void pack_pipeline(msgpack_packer *packer, sl_service *service, size_t index) {
    const sl_graph *graph = service->plan(service, index)->graph;
    msgpack_pack_map(packer, 2);
    sl_pack_text(packer, "inputs");
    pack_terminals(packer, graph->symbols, graph->inputs.items, graph->inputs.count);
    sl_pack_text(packer, "outputs");
    pack_terminals(packer, graph->symbols, graph->outputs.items, graph->outputs.count);
}

void sl_catalog_pack(msgpack_packer *packer, sl_service *service, size_t more) {
    msgpack_pack_map(packer, 2 + more);
    sl_pack_text(packer, "version");
    sl_pack_text(packer, SL_VERSION);
    sl_pack_pipelines(packer, "pipelines", service, pack_pipeline);
}

static sl_code refuse_catalog(sl_status *st) {
    return sl_fail(st, SL_IO, "the reply to 'describe' is not Sluice's");
}

static sl_code read_name(const msgpack_object *key, sl_region *region, const char **out_name,
                         sl_status *st) {
    if (key->type != MSGPACK_OBJECT_STR) return refuse_catalog(st);
    *out_name = sl_region_format(region, "%.*s", (int)SL_MIN(key->via.str.size, INT32_MAX),
                                 key->via.str.ptr);
    return *out_name ? SL_OK : sl_no_memory(st);
}

static bool read_flag(const msgpack_object *entry, const char *name) {
    const msgpack_object *flag = sl_object_get(entry, name);
    return flag && flag->type == MSGPACK_OBJECT_BOOLEAN && flag->via.boolean;
}

static sl_code read_terminal(const msgpack_object *entry, sl_rpc_terminal *terminal,
                             sl_status *st) {
    const msgpack_object *shape = sl_object_get(entry, "shape");
    const msgpack_object *rate = sl_object_get(entry, "sample_rate");
    sl_tensor *type = &terminal->type;
    terminal->optional = read_flag(entry, "optional");
    terminal->pcm = read_flag(entry, "pcm");
    if (rate && rate->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        terminal->sample_rate = (int64_t)SL_MIN(rate->via.u64, INT32_MAX);
    type->dtype = sl_object_dtype(sl_object_get(entry, "dtype"));
    type->rank = SL_UNKNOWN_RANK;
    if (type->dtype == SL_NONE || !shape) return refuse_catalog(st);
    if (shape->type != MSGPACK_OBJECT_ARRAY) return SL_OK;
    if (shape->via.array.size > SL_MAX_RANK) return refuse_catalog(st);
    type->rank = (int)shape->via.array.size;
    for (int axis = 0; axis < type->rank; axis++) {
        const msgpack_object *size = &shape->via.array.ptr[axis];
        bool fixed = size->type == MSGPACK_OBJECT_POSITIVE_INTEGER && size->via.i64 >= 0;
        type->shape[axis] = fixed ? size->via.i64 : -1;
    }
    return SL_OK;
}

static sl_code read_terminals(const msgpack_object *map, sl_region *region,
                              const sl_rpc_terminal **out_terminals, size_t *out_count,
                              sl_status *st) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) return refuse_catalog(st);
    *out_count = map->via.map.size;
    sl_rpc_terminal *terminals = sl_region_alloc(region, *out_count, sizeof *terminals);
    if (!terminals) return sl_no_memory(st);
    for (size_t i = 0; i < *out_count; i++) {
        SL_TRY(read_name(&map->via.map.ptr[i].key, region, &terminals[i].name, st));
        SL_TRY(read_terminal(&map->via.map.ptr[i].val, &terminals[i], st));
    }
    *out_terminals = terminals;
    return SL_OK;
}

sl_code sl_catalog_read(const msgpack_object *catalog, sl_region *region,
                        sl_rpc_pipeline **out_pipelines, size_t *out_count, sl_status *st) {
    const msgpack_object *map = sl_object_get(catalog, "pipelines");
    if (!map || map->type != MSGPACK_OBJECT_MAP) return refuse_catalog(st);
    *out_count = map->via.map.size;
    *out_pipelines = sl_region_alloc(region, *out_count, sizeof **out_pipelines);
    if (!*out_pipelines) return sl_no_memory(st);
    for (size_t i = 0; i < *out_count; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        sl_rpc_pipeline *pipeline = &(*out_pipelines)[i];
        SL_TRY(read_name(&entry->key, region, &pipeline->name, st));
        SL_TRY(read_terminals(sl_object_get(&entry->val, "inputs"), region, &pipeline->inputs,
                              &pipeline->input_count, st));
        SL_TRY(read_terminals(sl_object_get(&entry->val, "outputs"), region, &pipeline->outputs,
                              &pipeline->output_count, st));
    }
    return SL_OK;
}
