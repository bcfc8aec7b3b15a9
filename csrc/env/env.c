#include "env/env.h"

#include "expr/view.h"

sg_status sg_env_init(sg_env *env, const sg_host *host, sg_env_settings settings) {
    *env = (sg_env){.settings = settings};
    SG_TRY(sg_arena_init(&env->arena, host));
    env->solver = sg_solver_new(&env->arena);
    return env->solver ? SG_OK : SG_NO_MEMORY;
}

void sg_env_free(sg_env *env) {
    const sg_host *host = env->arena.host;
    if (env->solver) {
        sg_solver_free(env->solver);
    }
    sg_memory_free(host, env->symbols.items);
    sg_memory_free(host, env->records.items);
    sg_memory_free(host, env->scopes.items);
    sg_arena_free(&env->arena);
}

static sg_status declare(sg_solver *solver, const sg_symbol *symbol) {
    if (symbol->type == SG_TYPE_FLOAT) {
        return symbol->has_hint ? sg_solver_hint_float(solver, symbol->expr, symbol->hint.real)
                                : SG_OK;
    }
    const sg_int *hint = symbol->has_hint ? &symbol->hint.integer : NULL;
    return sg_solver_declare(solver, symbol->expr, symbol->range, hint);
}

sg_status sg_env_add_symbol(sg_env *env, sg_symbol *symbol) {
    if (env->frozen) {
        return SG_FROZEN;
    }
    SG_TRY(SG_RESERVE(env->arena.host, &env->symbols, 1));
    unsigned flags = !symbol->has_hint                          ? SG_HAS_UNHINTED
                     : symbol->dynamic == SG_DIM_OBLIVIOUS_SIZE ? SG_HAS_OBLIVIOUS
                                                                : 0;
    symbol->expr = sg_expr_symbol(&env->arena, symbol->type, flags);
    SG_TRY(sg_expr_status(&env->arena, symbol->expr));
    sg_status status = declare(env->solver, symbol);
    if (status != SG_OK) {
        env->arena.symbols.count--; /* its index goes to the next symbol */
        return status;
    }
    env->symbols.items[env->symbols.count++] = *symbol;
    return SG_OK;
}

static const char *own_name(void *context, uint32_t symbol) {
    return ((const sg_env *)context)->symbols.items[symbol].name;
}

sg_status sg_env_print(sg_env *env, sg_expr e, sg_text *text) {
    return sg_expr_print(&env->arena, e, own_name, env, text);
}

sg_status sg_env_record(sg_env *env, sg_expr condition, sg_record_kind kind, bool deferred,
                        bool *consistent) {
    SG_TRY(sg_expr_status(&env->arena, condition));
    if (env->frozen) {
        return SG_FROZEN;
    }
    SG_TRY(SG_RESERVE(env->arena.host, &env->records, 1));
    SG_TRY(sg_solver_assume(env->solver, condition, consistent));
    if (*consistent) {
        env->records.items[env->records.count++] = (sg_record){.condition = condition,
                                                               .kind = kind,
                                                               .deferred = deferred,
                                                               .symbol_count = env->symbols.count};
    }
    return SG_OK;
}

sg_status sg_env_push(sg_env *env) {
    SG_TRY(SG_RESERVE(env->arena.host, &env->scopes, 1));
    SG_TRY(sg_solver_push(env->solver));
    env->scopes.items[env->scopes.count++] = env->records.count;
    return SG_OK;
}

bool sg_env_pop(sg_env *env) {
    if (env->scopes.count == 0) {
        return false;
    }
    env->records.count = env->scopes.items[--env->scopes.count];
    return sg_solver_pop(env->solver);
}
